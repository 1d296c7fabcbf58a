# Cross entropy on logits that are cut along the vocabulary. Three small all-reduces stand in for gathering them.
name: vocabulary-parallel cross entropy, by hand
mesh: {tp: 4}

tensors:
  logits: {shape: [6, 50], range: [-8, 8], placements: [S(1)]}
  target: {shape: [6, 1], dtype: int64, range: [0, 50]}

reference: |
  loss = neg(gather(log_softmax(logits, 1), 1, target))
  grad_logits = sub(softmax(logits, 1), _to_copy(eq(target, arange(50)), dtype=torch.float32))

program: |
  mine = to_local(logits)
  words = to_local(redistribute(arange(50), [S(0)]))
  is_target = _to_copy(eq(to_local(target), words), dtype=torch.float32)

  # The padding gives a maximum to a rank that holds no word.
  top = all_reduce(amax(constant_pad_nd(mine, [0, 1], -inf), [1], True), "max", "tp")
  shifted = sub(mine, top)
  total = all_reduce(sum(exp(shifted), [1], True), "sum", "tp")
  # Only the rank that holds the target adds to this.
  picked = all_reduce(sum(mul(shifted, is_target), [1], True), "sum", "tp")

  loss = from_local(sub(log(total), picked), [R], [6, 1])
  grad_logits = from_local(sub(div(exp(shifted), total), is_target), [S(1)], [6, 50])

---
# The ranks agree, and the loss is only lower by a constant. But the probabilities no longer add up to one.
name: vocabulary-parallel cross entropy that averages the denominator
mesh: {tp: 4}

tensors:
  logits: {shape: [6, 50], range: [-8, 8], placements: [S(1)]}
  target: {shape: [6, 1], dtype: int64, range: [0, 50]}

reference: |
  loss = neg(gather(log_softmax(logits, 1), 1, target))
  grad_logits = sub(softmax(logits, 1), _to_copy(eq(target, arange(50)), dtype=torch.float32))

program: |
  mine = to_local(logits)
  words = to_local(redistribute(arange(50), [S(0)]))
  is_target = _to_copy(eq(to_local(target), words), dtype=torch.float32)

  top = all_reduce(amax(constant_pad_nd(mine, [0, 1], -inf), [1], True), "max", "tp")
  shifted = sub(mine, top)
  total = all_reduce(sum(exp(shifted), [1], True), "avg", "tp")
  picked = all_reduce(sum(mul(shifted, is_target), [1], True), "sum", "tp")

  loss = from_local(sub(log(total), picked), [R], [6, 1])
  grad_logits = from_local(sub(div(exp(shifted), total), is_target), [S(1)], [6, 50])

expect:
  failure: {kind: wrong-result, line: 10}
