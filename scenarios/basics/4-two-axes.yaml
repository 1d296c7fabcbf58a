# Data and tensor parallelism at once. Ranks fill the mesh row by row:
#
#           tp 0  tp 1
#     dp 0     0     1
#     dp 1     2     3
name: MLP on a 2-D mesh
mesh: {dp: 2, tp: 2}

# Now a tensor has two placements: the first on dp, the second on tp.
tensors:
  x: {shape: [8, 16], placements: [S(0), R]}
  w1: {shape: [16, 64], placements: [R, S(1)]}
  w2: {shape: [64, 16], placements: [R, S(0)]}

program: |
  h = relu(mm(x, w1))
  # A bare name lets the arguments choose the overload. You may also spell it out.
  y = aten.mm.default(h, w2)
  z = redistribute(y, [S(0), R])

expect:
  tensors:
    h: {placements: [S(0), S(1)]}
    y: {placements: [S(0), P(sum)]}
  max_traffic: 1024
