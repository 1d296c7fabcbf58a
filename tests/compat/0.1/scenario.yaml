name: every key
description: Names that later releases give a meaning are ordinary names here.
meta: {owner: nobody}
mesh: {dp: {size: 2, latency: 5e-6, bandwidth: 25e9}, tp: 2}
ops:
  - schema: "my::swiglu(Tensor a, Tensor b) -> Tensor"
    body: return mul(silu(a), b)
rules:
  aten.neg.default: ["S(0) -> S(0)", "S(1) -> S(1) if nonempty"]
tensors:
  x: {shape: [4, 2], values: [[1, 2], [3, 4], [5, 6], [7, 8]], placements: [S(0), S(1)]}
  shift: {shape: 2x2, dtype: torch.float, values: [1, 0, 0, 2], placements: "(Replicate(), Shard(dim=0))"}
  send: {shape: [4, 2], range: [1, 2], placements: [_S(0, 2), P(sum)]}
  reference: {shape: [2], dtype: long, mesh: [tp], placements: [P(max)], locals: [[1, 5], [4, 2], [1, 5], [4, 2]]}
program: |
  y = aten.mm.default(x, shift)  # a comment
  recv = my.swiglu(send, neg(y))
  top, where = topk(y, 1)
  barrier = redistribute(y, [S(0), R])
  row = select(barrier, 0, 1)
  add_(row, row, alpha=-1)
  if rank == 1: z = add(barrier, barrier)
  else: z = mul(barrier, 2)
expect:
  tensors:
    z: {shape: [4, 2], dtype: float32, values: [2, 8, 0, 0, 10, 24, 14, 32]}
    barrier: {placements: [S(0), R], locals: [[1, 4, 0, 0], [1, 4, 0, 0], [5, 12, 7, 16], [5, 12, 7, 16]]}
    reference: {values: [4, 5]}
  max_traffic: 4096
---
name: a stalled rank
mesh: 4
tensors:
  x: {shape: [8], placements: [S(0)]}
program: ["y = redistribute(x, [R])"]
faults: [{kind: stall, rank: 2, line: 1}]
expect:
  failure: {kind: hang, line: 1, ranks: [2]}
