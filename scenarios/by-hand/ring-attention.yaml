# Causal attention with the sequence cut over the ranks. Queries stay, while blocks of keys and values go round the
# ring. Each block is merged into a running softmax.
name: ring attention, by hand
mesh: {cp: 4}

tensors:
  q: {shape: [22, 8], placements: [S(0)]}
  k: {shape: [22, 8], placements: [S(0)]}
  v: {shape: [22, 8], placements: [S(0)]}

reference: |
  in_future = gt(arange(22), unsqueeze(arange(22), 1))
  y = mm(softmax(masked_fill(mm(q, t(k)), in_future, -inf), 1), v)

program: |
  n = group_size("cp")
  block = (22 + n - 1) // n
  positions = to_local(redistribute(unsqueeze(arange(22), 1), [S(0)]))
  # Blocks that travel must be of one size. The padding lies past the last query, so the mask hides it.
  keys = slice(constant_pad_nd(to_local(k), [0, 0, 0, block]), 0, 0, block)
  values = slice(constant_pad_nd(to_local(v), [0, 0, 0, block]), 0, 0, block)

  top = full_like(positions, -inf, dtype=torch.float32)
  total = zeros_like(top)
  weighted = zeros_like(to_local(q))
  for step in range(n):
      first = (coordinate("cp") - step) % n * block
      scores = masked_fill(mm(to_local(q), t(keys)), gt(arange(first, first + block), positions), -inf)
      new_top = maximum(top, amax(scores, [1], True))
      # What has been added so far was measured from the old maximum.
      rescale = exp(sub(top, new_top))
      weights = exp(sub(scores, new_top))
      total = add(mul(total, rescale), sum(weights, [1], True))
      weighted = add(mul(weighted, rescale), mm(weights, values))
      top = new_top
      keys = shift(keys, 1, "cp")
      values = shift(values, 1, "cp")
  y = from_local(div(weighted, total), [S(0)], [22, 8])

---
# Rank 0 is right, since it sees only its own block. So is a test on one rank.
name: ring attention that does not rescale its values
mesh: {cp: 4}

tensors:
  q: {shape: [22, 8], placements: [S(0)]}
  k: {shape: [22, 8], placements: [S(0)]}
  v: {shape: [22, 8], placements: [S(0)]}

reference: |
  in_future = gt(arange(22), unsqueeze(arange(22), 1))
  y = mm(softmax(masked_fill(mm(q, t(k)), in_future, -inf), 1), v)

program: |
  n = group_size("cp")
  block = (22 + n - 1) // n
  positions = to_local(redistribute(unsqueeze(arange(22), 1), [S(0)]))
  keys = slice(constant_pad_nd(to_local(k), [0, 0, 0, block]), 0, 0, block)
  values = slice(constant_pad_nd(to_local(v), [0, 0, 0, block]), 0, 0, block)

  top = full_like(positions, -inf, dtype=torch.float32)
  total = zeros_like(top)
  weighted = zeros_like(to_local(q))
  for step in range(n):
      first = (coordinate("cp") - step) % n * block
      scores = masked_fill(mm(to_local(q), t(keys)), gt(arange(first, first + block), positions), -inf)
      new_top = maximum(top, amax(scores, [1], True))
      rescale = exp(sub(top, new_top))
      weights = exp(sub(scores, new_top))
      total = add(mul(total, rescale), sum(weights, [1], True))
      weighted = add(weighted, mm(weights, values))
      top = new_top
      keys = shift(keys, 1, "cp")
      values = shift(values, 1, "cp")
  y = from_local(div(weighted, total), [S(0)], [22, 8])

expect:
  failure: {kind: wrong-result, line: 21}
