# An embedding table cut by rows. A rank looks up the rows that it owns and gives zeros for the rest,
# so the result is a masked pending sum: MaskP.
name: row-wise embedding
mesh: {tp: 4}

tensors:
  table: {shape: [1000, 8], placements: [S(0)]}
  tokens: {shape: [2, 6], dtype: int64, range: [0, 1000]}   # the upper bound is excluded

program: |
  pending = embedding(table, tokens)
  vectors = redistribute(pending, [R])

expect:
  tensors:
    pending: {shape: [2, 6, 8], placements: [MaskP]}
  # Only the 12 vectors are reduced. The table never moves.
  max_traffic: 2304
