# An op of your own, written in terms of others. Its sharding rules follow from its body.
name: an op defined by its body
mesh: {tp: 2}

ops:
  - schema: "my::swiglu(Tensor gate, Tensor up) -> Tensor"
    body: return mul(silu(gate), up)

tensors:
  gate: {shape: [4, 6], placements: [S(1)]}
  up: {shape: [4, 6], placements: [S(1)]}

program: |
  y = my.swiglu(gate, up)

expect:
  tensors:
    y: {placements: [S(1)]}
  max_traffic: 0
