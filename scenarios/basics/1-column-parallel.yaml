# A linear layer whose weight is cut by columns. Each rank computes its own columns of the result.
name: column-parallel linear layer

# Four ranks on one axis, called tp.
mesh: {tp: 4}

# A tensor has one placement for each mesh axis. Its values are seeded random unless you give them.
tensors:
  x: {shape: [8, 16], placements: [R]}       # R: every rank holds all of it
  w: {shape: [16, 64], placements: [S(1)]}   # S(1): dim 1 is cut, so a rank holds 16 columns

# ATen ops, in Python's syntax. Every line is compared with the same call on whole tensors.
program: |
  h = relu(mm(x, w))

# Expectations are optional. These say that the columns stay where they are, and that nothing is sent.
expect:
  tensors:
    h: {shape: [8, 64], placements: [S(1)]}
  max_traffic: 0
