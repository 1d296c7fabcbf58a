# A mixture of four experts, one on each rank. Tokens travel to their expert and back; no weight moves.
# Each rank holds a group of 6 tokens, and each expert has 3 seats for each group.
name: expert parallelism with top-1 routing
mesh: {ep: 4}

tensors:
  x: {shape: [4, 6, 8], placements: [S(0)]}  # group, token, feature
  router: {shape: [4, 8], placements: [R]}
  w_up: {shape: [4, 8, 32], placements: [S(0)]}  # expert, feature, hidden
  w_down: {shape: [4, 32, 8], placements: [S(0)]}

program: |
  gate, choice = max(softmax(linear(x, router), 2), 2)
  chosen = eq(unsqueeze(choice, 2), arange(4))
  # Tokens take their expert's seats in order, from 1. Those that find none are dropped.
  seat = mul(cumsum(chosen, 1), chosen)
  seating = _to_copy(eq(unsqueeze(seat, 3), arange(1, 4)), dtype=torch.float32)

  outgoing = einsum("gtes,gtf->egsf", [seating, x])
  arrived = redistribute(outgoing, [S(0)])
  hidden = relu(einsum("egsf,efh->egsh", [arrived, w_up]))
  answers = einsum("egsh,ehf->egsf", [hidden, w_down])
  returned = redistribute(answers, [S(1)])
  y = add(x, mul(einsum("gtes,egsf->gtf", [seating, returned]), unsqueeze(gate, 2)))

expect:
  tensors:
    outgoing: {placements: [S(1)]}
    answers: {placements: [S(0)]}
    y: {placements: [S(0)]}
  # Two all-to-alls of 1,536 bytes, of which a quarter stays at home.
  max_traffic: 2304
