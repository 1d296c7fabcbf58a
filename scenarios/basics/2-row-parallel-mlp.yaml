# A column-parallel layer, then a row-parallel one: the MLP that needs a single all-reduce.
name: column- then row-parallel MLP
mesh: {tp: 4}

tensors:
  x: {shape: [8, 16], placements: [R]}
  w1: {shape: [16, 64], placements: [S(1)]}
  w2: {shape: [64, 16], placements: [S(0)]}

program: |
  h = relu(mm(x, w1))
  # Each rank multiplies its columns of h by its rows of w2. The result is the sum over the ranks: P(sum).
  y = mm(h, w2)
  z = redistribute(y, [R])

expect:
  tensors:
    y: {placements: [P(sum)]}
    z: {placements: [R]}
  # An all-reduce of b bytes among n ranks moves 2 (n - 1) b, and y has 8 * 16 * 4 bytes.
  max_traffic: 3072
