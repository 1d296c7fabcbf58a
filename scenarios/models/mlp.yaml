# The MLP block of a transformer, forward and backward.

# Samples are split over dp, and the hidden features over tp.
name: MLP, data- and tensor-parallel, with gradients
mesh: {dp: 2, tp: 2}

tensors:
  x: {shape: [8, 16], placements: [S(0), R]}
  target: {shape: [8, 16], placements: [S(0), R]}
  w_up: {shape: [64, 16], placements: [R, S(0)]}
  b_up: {shape: [64], placements: [R, S(0)]}
  w_down: {shape: [16, 64], placements: [R, S(1)]}

program: |
  pre = linear(x, w_up, b_up)
  hidden = gelu(pre)
  y = redistribute(linear(hidden, w_down), [S(0), R])
  loss = mse_loss(y, target)

  # The mean divides by the whole batch, not by a rank's share of it.
  grad_y = mse_loss_backward(ones_like(loss), y, target, 1)
  grad_w_down = mm(t(grad_y), hidden)
  grad_pre = gelu_backward(mm(grad_y, w_down), pre)
  grad_w_up = mm(t(grad_pre), x)
  grad_b_up = sum(grad_pre, [0])
  grad_x = mm(grad_pre, w_up)

expect:
  tensors:
    loss: {placements: [P(sum), R]}
    # Each gradient lies as its weight does, and still has to be summed over dp.
    grad_w_up: {placements: [P(sum), S(0)]}
    grad_b_up: {placements: [P(sum), S(0)]}
    grad_w_down: {placements: [P(sum), S(1)]}
    grad_x: {placements: [S(0), P(sum)]}
  # The forward all-reduce: 2 * 256 bytes in each of the two tp groups.
  max_traffic: 1024

---
# The norm and the residual see only a rank's positions. Ten positions do not divide by four ranks.
name: gated MLP, tensor- and sequence-parallel, in bfloat16
mesh: {tp: 4}

tensors:
  x: {shape: [2, 10, 16], dtype: bfloat16, placements: [S(1)]}
  gain: {shape: [16], dtype: bfloat16}
  shift: {shape: [16], dtype: bfloat16}
  w_gate: {shape: [32, 16], dtype: bfloat16, placements: [S(0)]}
  w_up: {shape: [32, 16], dtype: bfloat16, placements: [S(0)]}
  w_down: {shape: [16, 32], dtype: bfloat16, placements: [S(1)]}
  b_down: {shape: [16], dtype: bfloat16}

program: |
  whole = redistribute(layer_norm(x, [16], gain, shift), [R])
  hidden = mul(silu(linear(whole, w_gate)), linear(whole, w_up))
  # The bias joins the pending sum once, not once a rank.
  down = linear(hidden, w_down, b_down)
  y = add(x, redistribute(down, [S(1)]))

expect:
  tensors:
    hidden: {placements: [S(2)]}
    down: {placements: [P(sum)], dtype: bfloat16}
    y: {placements: [S(1)]}
  # An all-gather and a reduce-scatter of 640 bytes: 2 * 3 * 640.
  max_traffic: 3840
