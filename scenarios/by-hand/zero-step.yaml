# One step of SGD with momentum under ZeRO. Every rank has the weights and some of the samples, but only a share of the
# momentum. It reduces and updates that share of a flat, padded buffer, and gathers the rest.
name: ZeRO step, by hand
mesh: {dp: 4}

tensors:
  x: {shape: [10, 5], placements: [S(0)]}
  target: {shape: [10, 7], placements: [S(0)]}
  w: {shape: [5, 7]}
  momentum: {shape: [35], placements: [S(0)]}

reference: |
  grad = div(mm(t(x), sub(mm(x, w), target)), 10)
  new_w = sub(w, add(mul(view(momentum, [5, 7]), 0.9), grad), alpha=0.1)

program: |
  n = group_size("dp")
  share = (35 + n - 1) // n
  first = coordinate("dp") * share

  # Ranks have unequal numbers of samples, so each divides by the whole batch and the gradients are summed.
  error = sub(mm(to_local(x), to_local(w)), to_local(target))
  flat_grad = constant_pad_nd(view(div(mm(t(to_local(x)), error), 10), [35]), [0, n * share - 35])
  my_grad = reduce_scatter(flat_grad, "sum", 0, "dp")

  my_momentum = add(mul(slice(constant_pad_nd(to_local(momentum), [0, share]), 0, 0, share), 0.9), my_grad)
  my_w = slice(constant_pad_nd(view(to_local(w), [35]), [0, n * share - 35]), 0, first, first + share)
  flat_w = all_gather(sub(my_w, my_momentum, alpha=0.1), 0, "dp")
  new_w = from_local(view(slice(flat_w, 0, 0, 35), [5, 7]), [R], [5, 7])

---
# The gradient is divided twice. The model still trains, at a rate that falls as ranks are added.
name: ZeRO step that averages a mean
mesh: {dp: 4}

tensors:
  x: {shape: [10, 5], placements: [S(0)]}
  target: {shape: [10, 7], placements: [S(0)]}
  w: {shape: [5, 7]}
  momentum: {shape: [35], placements: [S(0)]}

reference: |
  grad = div(mm(t(x), sub(mm(x, w), target)), 10)
  new_w = sub(w, add(mul(view(momentum, [5, 7]), 0.9), grad), alpha=0.1)

program: |
  n = group_size("dp")
  share = (35 + n - 1) // n
  first = coordinate("dp") * share

  error = sub(mm(to_local(x), to_local(w)), to_local(target))
  flat_grad = constant_pad_nd(view(div(mm(t(to_local(x)), error), 10), [35]), [0, n * share - 35])
  my_grad = reduce_scatter(flat_grad, "avg", 0, "dp")

  my_momentum = add(mul(slice(constant_pad_nd(to_local(momentum), [0, share]), 0, 0, share), 0.9), my_grad)
  my_w = slice(constant_pad_nd(view(to_local(w), [35]), [0, n * share - 35]), 0, first, first + share)
  flat_w = all_gather(sub(my_w, my_momentum, alpha=0.1), 0, "dp")
  new_w = from_local(view(slice(flat_w, 0, 0, 35), [5, 7]), [R], [5, 7])

expect:
  failure: {kind: wrong-result, line: 12}
