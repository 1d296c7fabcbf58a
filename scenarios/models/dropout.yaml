# A random value depends only on the seed, the call and the element's position in the whole tensor.
# So shards never repeat each other's values, replicas agree, and each line equals its unsharded run.

name: dropout on shards, replicas and a pending sum
mesh: {dp: 2, tp: 2}

tensors:
  x: {shape: [7, 16], placements: [S(0), R]}
  w_up: {shape: [16, 32], placements: [R, S(1)]}
  w_down: {shape: [32, 16], placements: [R, S(0)]}

program: |
  hidden, hidden_mask = native_dropout(mm(x, w_up), 0.25, True)
  # Every rank drops the same terms of a pending sum, so it need not be reduced first.
  y, mask = native_dropout(mm(hidden, w_down), 0.25, True)

  grad_y = native_dropout_backward(ones_like(y), mask, 1.3333333)
  grad_hidden = native_dropout_backward(mm(grad_y, t(w_down)), hidden_mask, 1.3333333)

expect:
  tensors:
    hidden_mask: {placements: [S(0), S(1)], dtype: bool}
    y: {placements: [S(0), P(sum)]}
    mask: {placements: [S(0), R]}
    grad_hidden: {placements: [S(0), S(1)]}
  max_traffic: 0

---
name: weights initialised where they lie
mesh: {dp: 2, tp: 2}

tensors:
  w: {shape: [64, 50], placements: [S(0), S(1)]}
  bias: {shape: [50], placements: [S(0), S(0)]}

program: |
  normal_(w, 0.0, 2.0)
  uniform_(bias, -0.1, 0.1)
  deviation = round(sqrt(redistribute(mean(square(w)), [R, R])))

expect:
  tensors:
    w: {placements: [S(0), S(1)]}
    deviation: {values: [2]}
  # Only the mean is reduced.
  max_traffic: 24
