# The MLP of Megatron-LM, forward and backward. The first weight is cut by columns and the second by rows, so the
# hidden features never leave their rank. Samples are split over dp.
name: Megatron MLP, by hand
mesh: {dp: 2, tp: 2}

tensors:
  x: {shape: [8, 16], placements: [S(0), R]}
  w_up: {shape: [16, 64], placements: [R, S(1)]}
  w_down: {shape: [64, 16], placements: [R, S(0)]}
  grad_y: {shape: [8, 16], placements: [S(0), R]}

reference: |
  pre = mm(x, w_up)
  y = mm(gelu(pre), w_down)
  grad_pre = gelu_backward(mm(grad_y, t(w_down)), pre)
  grad_w_down = mm(t(gelu(pre)), grad_y)
  grad_w_up = mm(t(x), grad_pre)
  grad_x = mm(grad_pre, t(w_up))

program: |
  pre = mm(to_local(x), to_local(w_up))
  hidden = gelu(pre)
  y = from_local(all_reduce(mm(hidden, to_local(w_down)), "sum", "tp"), [S(0), R], [8, 16])

  grad_pre = gelu_backward(mm(to_local(grad_y), t(to_local(w_down))), pre)
  # Every sample adds to a weight's gradient, and every hidden feature to the input's.
  grad_w_down = from_local(all_reduce(mm(t(hidden), to_local(grad_y)), "sum", "dp"), [R, S(0)], [64, 16])
  grad_w_up = from_local(all_reduce(mm(t(to_local(x)), grad_pre), "sum", "dp"), [R, S(1)], [16, 64])
  share = mm(grad_pre, t(to_local(w_up)))
  grad_x = from_local(all_reduce(share, "sum", "tp"), [S(0), R], [8, 16])

---
# The forward pass and this block's own gradients are right, so only the layers before it learn wrongly.
name: Megatron MLP without the input gradient's all-reduce
mesh: {dp: 2, tp: 2}

tensors:
  x: {shape: [8, 16], placements: [S(0), R]}
  w_up: {shape: [16, 64], placements: [R, S(1)]}
  w_down: {shape: [64, 16], placements: [R, S(0)]}
  grad_y: {shape: [8, 16], placements: [S(0), R]}

reference: |
  pre = mm(x, w_up)
  y = mm(gelu(pre), w_down)
  grad_pre = gelu_backward(mm(grad_y, t(w_down)), pre)
  grad_w_down = mm(t(gelu(pre)), grad_y)
  grad_w_up = mm(t(x), grad_pre)
  grad_x = mm(grad_pre, t(w_up))

program: |
  pre = mm(to_local(x), to_local(w_up))
  hidden = gelu(pre)
  y = from_local(all_reduce(mm(hidden, to_local(w_down)), "sum", "tp"), [S(0), R], [8, 16])

  grad_pre = gelu_backward(mm(to_local(grad_y), t(to_local(w_down))), pre)
  grad_w_down = from_local(all_reduce(mm(t(hidden), to_local(grad_y)), "sum", "dp"), [R, S(0)], [64, 16])
  grad_w_up = from_local(all_reduce(mm(t(to_local(x)), grad_pre), "sum", "dp"), [R, S(1)], [16, 64])
  share = mm(grad_pre, t(to_local(w_up)))
  grad_x = from_local(share, [S(0), R], [8, 16])

expect:
  failure: {kind: replica-mismatch, line: 9}
