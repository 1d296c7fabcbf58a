# A sharding rule with a bug in it. The README shows the report.
name: relu of a pending sum
mesh: {tp: 4}
tensors:
  x: {shape: [4, 8], placements: [S(1)]}
  w: {shape: [8, 6], placements: [S(0)]}
rules:
  aten.relu.default: ["P(sum) -> P(sum)"]
program: |
  y = mm(x, w)
  z = relu(y)
