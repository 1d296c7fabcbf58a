# Each expects what PyTorch 2.14.1 gives.
name: a sum is computed in the dtype of its out tensor
mesh: 2
tensors:
  x: {shape: [2, 2], placements: [S(0)], values: [0.6, 0, 0.6, 0]}
  whole: {shape: [2], dtype: int64}
  truth: {shape: [2], dtype: bool}
program: ["sum(x, [0], out=whole)", "sum(x, [0], out=truth)"]
expect: {tensors: {whole: {values: [0, 0]}, truth: {values: [1, 0]}}}
---
name: fills may write an expanded view, and what they change reaches the base
mesh: 2
tensors:
  x: {shape: [4], placements: [S(0)], values: [2, 3, 4, 5]}
  y: {shape: [3], values: [2, 3, 4]}
  z: {shape: [2], values: [2, 3]}
  mask: {shape: [2, 3], dtype: bool, placements: [S(0)], values: [1, 0, 0, 0, 1, 0]}
program: |
  tril_(expand(x, [4, 4]))
  v = expand(y, [2, 3])
  masked_fill_(v, mask, 9)
  zero_(expand(z, [2, 2]))
expect: {tensors: {x: {values: [2, 0, 0, 0]}, v: {values: [9, 9, 4, 9, 9, 4]}, z: {values: [0, 0]}}}
---
name: a fill reaches a pending base through an expanded view
mesh: 3
tensors:
  x: {shape: [3], placements: [P(sum)], values: [2, 3, 4]}
  mask: {shape: [2, 3], dtype: bool, values: [1, 0, 0, 0, 1, 0]}
program: masked_fill_(expand(x, [2, 3]), mask, 9)
expect: {tensors: {x: {placements: [P(sum)], values: [9, 9, 4]}}}
---
name: contiguous gives back a contiguous tensor itself
mesh: 2
tensors: {x: {shape: [4], placements: [S(0)]}}
program: ["v = contiguous(x)", "unsqueeze_(v, 0)"]
expect: {tensors: {x: {shape: [1, 4], placements: [S(1)]}}}
---
name: a write to one window shows in those that overlap it
mesh: 2
tensors: {x: {shape: [2, 4], placements: [S(0)], values: [1, 2, 3, 4, 5, 6, 7, 8]}}
program: ["windows = unfold(x, 1, 2, 1)", "fill_(select(windows, 1, 0), 0)"]
expect: {tensors: {windows: {values: [0, 0, 0, 3, 3, 4, 0, 0, 0, 7, 7, 8]}}}
---
name: the mask of an empty dropout has the input's dtype, but not that of an empty shard
mesh: 2
tensors: {empty: {shape: [0, 2], placements: [S(1)]}, x: {shape: [1], placements: [S(0)]}}
program: ["a, b = native_dropout(empty, 0.5, True)", "c, d = native_dropout(x, 0.5, True)"]
expect: {tensors: {b: {dtype: float32}, d: {dtype: bool}}}
---
name: amsgrad keeps a NaN
mesh: 2
tensors:
  p: {shape: [2], placements: [S(0)], values: [1, 1]}
  grad: {shape: [2], placements: [S(0)], values: [.nan, 0]}
  step: {shape: [], values: [1]}
program: |
  largest = ones_like(p)
  _fused_adamw_([p], [grad], [zeros_like(p)], [ones_like(p)], [largest], [step], lr=0.1, beta1=0.9, beta2=0.99, weight_decay=0.0, eps=1e-8, amsgrad=True, maximize=False)
expect: {tensors: {largest: {values: [.nan, 1]}}}
---
name: ties and NaN along a sharded dim
mesh: 2
tensors: {x: {shape: [5], placements: [S(0)], values: [3, 3, 1, .nan, 6]}}
program: |
  running, at = cummax(x, 0)
  middle, where = median(x, 0)
  number, place = nanmedian(x, 0)
  average = nanmean(x)
  close = isclose(x, x, equal_nan=True)
expect:
  tensors:
    running: {values: [3, 3, 3, .nan, .nan]}
    at: {values: [0, 1, 1, 3, 3]}
    where: {values: [3]}
    place: {values: [0]}
    average: {values: [3.25]}
    close: {values: [1, 1, 1, 1, 1]}
