# One fully sharded training step. A rank stores a quarter of each weight and of its optimizer state,
# and gathers a weight only to use it.
name: FSDP step with gradient clipping and fused AdamW
mesh: {dp: 4}

tensors:
  x: {shape: [12, 8], placements: [S(0)]}
  labels: {shape: [12], dtype: int64, range: [0, 10], placements: [S(0)]}
  w1: {shape: [16, 8], placements: [S(0)]}
  w2: {shape: [10, 16], placements: [S(0)]}  # 3, 3, 3 and 1 rows
  step1: {shape: [], values: [0]}
  step2: {shape: [], values: [0]}

program: |
  whole1 = redistribute(w1, [R])
  whole2 = redistribute(w2, [R])
  hidden = relu(linear(x, whole1))
  log_p = log_softmax(linear(hidden, whole2), 1)
  loss, count = nll_loss_forward(log_p, labels, None, 1, -100)

  grad_log_p = nll_loss_backward(ones_like(loss), log_p, labels, None, 1, -100, count)
  grad_logits = _log_softmax_backward_data(grad_log_p, log_p, 1, torch.float32)
  grad_hidden = threshold_backward(mm(grad_logits, whole2), hidden, 0)
  # Each rank has the gradients of its own samples. A reduce-scatter sums them into the shards.
  grad1 = redistribute(mm(t(grad_hidden), x), [S(0)])
  grad2 = redistribute(mm(t(grad_logits), hidden), [S(0)])

  # The norm of all gradients together: norms of shards stay pending, so one number is reduced.
  norm1, norm2 = _foreach_norm([grad1, grad2], 2)
  norm = redistribute(linalg_vector_norm(stack([norm1, norm2])), [R])
  _foreach_mul_([grad1, grad2], clamp_max(mul(reciprocal(norm), 0.25), 1))
  clipped1, clipped2 = _foreach_norm([grad1, grad2], 2)
  clipped = linalg_vector_norm(stack([clipped1, clipped2]))

  mean1 = zeros_like(w1)
  mean2 = zeros_like(w2)
  square1 = zeros_like(w1)
  square2 = zeros_like(w2)
  _foreach_add_([step1, step2], 1)
  _fused_adamw_([w1, w2], [grad1, grad2], [mean1, mean2], [square1, square2], [], [step1, step2], lr=0.01, beta1=0.9, beta2=0.999, weight_decay=0.1, eps=1e-8, amsgrad=False, maximize=False)

expect:
  tensors:
    count: {values: [12]}
    norm1: {placements: [_NormP(2)]}
    clipped: {values: [0.25]}
    w2: {placements: [S(0)]}
    square2: {placements: [S(0)]}
  # The weights' 1,152 bytes are gathered and their gradients scattered: 2 * 3 * 1,152.
  # The sample count and the norm are all-reduced: 2 * 24.
  max_traffic: 6960

---
# The weight is sharded over both axes, while the step counter lives on the dp axis alone.
name: fused AdamW with its step counter on a sub-mesh
mesh: {dp: 2, tp: 2}

tensors:
  w: {shape: [2, 2], values: [[1, 2], [3, 4]], placements: [S(0), S(1)]}
  grad: {shape: [2, 2], values: [[0.5, -2], [-4, 8]], placements: [P(sum), S(1)]}
  step: {shape: [], values: [1], mesh: [dp], placements: [R]}

program: |
  average = zeros_like(w)
  squares = zeros_like(w)
  _fused_adamw_([w], [grad], [average], [squares], [], [step], lr=0.5, beta1=0.9, beta2=0.999, weight_decay=0.0, eps=1e-8, amsgrad=False, maximize=False)

expect:
  tensors:
    # Adam's first step moves each element by the learning rate, against its gradient's sign.
    w: {values: [[0.5, 2.5], [3.5, 3.5]], placements: [S(0), S(1)]}
    average: {values: [[0.05, -0.2], [-0.4, 0.8]]}
  # The gradient's reduce-scatter: 8 bytes in each of the two dp groups.
  max_traffic: 16
