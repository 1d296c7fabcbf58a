# Twelve layers over the stages of a pipeline, and four microbatches. After a warm-up each stage takes turns: one
# forward, one backward. The loss is half the sum of the squared outputs.
name: 1F1B pipeline, by hand
mesh: {pp: 4}

tensors:
  x: {shape: [4, 2, 8]}
  w: {shape: [12, 8, 8], range: [-0.6, 0.6], placements: [S(0)]}

reference: |
  tape = zeros([13, 8, 8])
  copy_(select(tape, 0, 0), view(x, [8, 8]))
  for i in range(12):
      copy_(select(tape, 0, i + 1), tanh(mm(select(tape, 0, i), select(w, 0, i))))
  g = select(tape, 0, 12)
  grad_w = zeros([12, 8, 8])
  for i in range(11, -1, -1):
      g = tanh_backward(g, select(tape, 0, i + 1))
      copy_(select(grad_w, 0, i), mm(t(select(tape, 0, i)), g))
      g = mm(g, t(select(w, 0, i)))

program: |
  stage = coordinate("pp")
  last = group_size("pp") - 1
  weights = to_local(w)
  layers = size(weights, 0)
  # [microbatch, layer, sample, feature]: each layer's input, and the stage's output.
  saved = zeros([4, layers + 1, 2, 8])
  grads = zeros_like(weights)

  if stage > 0: arriving = recv([2, 8], torch.float32, stage - 1, "pp")
  for step in range(last - stage + 4):
      if step < 4:
          if stage == 0: arriving = select(to_local(x), 0, step)
          kept = select(saved, 0, step)
          copy_(select(kept, 0, 0), arriving)
          for i in range(layers):
              copy_(select(kept, 0, i + 1), tanh(mm(select(kept, 0, i), select(weights, 0, i))))
          if stage < last: send(select(kept, 0, layers), stage + 1, "pp")

      due = step - (last - stage)
      if due >= 0:
          kept = select(saved, 0, due)
          if stage < last: back = recv([2, 8], torch.float32, stage + 1, "pp")
          else: back = select(kept, 0, layers)
          for i in range(layers - 1, -1, -1):
              back = tanh_backward(back, select(kept, 0, i + 1))
              add_(select(grads, 0, i), mm(t(select(kept, 0, i)), back))
              back = mm(back, t(select(weights, 0, i)))

      # The stage before is sending its next microbatch, and will not listen until that is taken.
      if stage > 0 and step + 1 < 4: arriving = recv([2, 8], torch.float32, stage - 1, "pp")
      if stage > 0 and due >= 0: send(back, stage - 1, "pp")
  grad_w = from_local(grads, [S(0)], [12, 8, 8])

---
# The last stage sends its first gradient while the stage before it sends the second microbatch. Neither listens.
name: 1F1B pipeline whose stages both send
mesh: {pp: 4}

tensors:
  x: {shape: [4, 2, 8]}
  w: {shape: [12, 8, 8], range: [-0.6, 0.6], placements: [S(0)]}

reference: |
  tape = zeros([13, 8, 8])
  copy_(select(tape, 0, 0), view(x, [8, 8]))
  for i in range(12):
      copy_(select(tape, 0, i + 1), tanh(mm(select(tape, 0, i), select(w, 0, i))))
  g = select(tape, 0, 12)
  grad_w = zeros([12, 8, 8])
  for i in range(11, -1, -1):
      g = tanh_backward(g, select(tape, 0, i + 1))
      copy_(select(grad_w, 0, i), mm(t(select(tape, 0, i)), g))
      g = mm(g, t(select(w, 0, i)))

program: |
  stage = coordinate("pp")
  last = group_size("pp") - 1
  weights = to_local(w)
  layers = size(weights, 0)
  saved = zeros([4, layers + 1, 2, 8])
  grads = zeros_like(weights)

  if stage > 0: arriving = recv([2, 8], torch.float32, stage - 1, "pp")
  for step in range(last - stage + 4):
      if step < 4:
          if stage == 0: arriving = select(to_local(x), 0, step)
          kept = select(saved, 0, step)
          copy_(select(kept, 0, 0), arriving)
          for i in range(layers):
              copy_(select(kept, 0, i + 1), tanh(mm(select(kept, 0, i), select(weights, 0, i))))
          if stage < last: send(select(kept, 0, layers), stage + 1, "pp")

      due = step - (last - stage)
      if due >= 0:
          kept = select(saved, 0, due)
          if stage < last: back = recv([2, 8], torch.float32, stage + 1, "pp")
          else: back = select(kept, 0, layers)
          for i in range(layers - 1, -1, -1):
              back = tanh_backward(back, select(kept, 0, i + 1))
              add_(select(grads, 0, i), mm(t(select(kept, 0, i)), back))
              back = mm(back, t(select(weights, 0, i)))

      if stage > 0 and due >= 0: send(back, stage - 1, "pp")
      if stage > 0 and step + 1 < 4: arriving = recv([2, 8], torch.float32, stage - 1, "pp")
  grad_w = from_local(grads, [S(0)], [12, 8, 8])

expect:
  failure: {kind: divergence}
