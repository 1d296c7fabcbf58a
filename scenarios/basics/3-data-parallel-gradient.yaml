# One step of data-parallel training for a linear model with a squared error.
name: data-parallel gradient step
mesh: {dp: 4}

tensors:
  x: {shape: [16, 8], placements: [S(0)]}    # each rank has 4 samples of the batch
  target: {shape: [16, 2], placements: [S(0)]}
  w: {shape: [8, 2], range: [-0.5, 0.5]}     # without placements, a tensor is replicated

program: |
  error = sub(mm(x, w), target)
  # The gradient sums over the batch, so each rank holds only its own samples' share.
  share = mm(t(x), error)
  gradient = redistribute(share, [R])
  # An op that ends in _ writes in place. Afterwards the replicas of w must still match bit for bit.
  sub_(w, gradient, alpha=0.01)

expect:
  tensors:
    share: {placements: [P(sum)]}
    w: {placements: [R]}
  max_traffic: 384
