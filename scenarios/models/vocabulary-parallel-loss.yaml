# The vocabulary is split over the ranks, and so are the logits, by far the largest tensor of a step.
# They are never gathered: ranks exchange a few numbers for each token.

name: vocabulary-parallel embedding, head and loss, with gradients
mesh: {tp: 4}

tensors:
  tokens: {shape: [8], dtype: int64, range: [0, 1001]}
  labels: {shape: [8], dtype: int64, values: [0, 250, 251, 1000, -100, 7, 752, 753]}  # one is ignored
  table: {shape: [1001, 16], placements: [S(0)]}  # 251, 251, 251 and 248 rows

program: |
  hidden = redistribute(embedding(table, tokens), [R])
  logits = linear(hidden, table)
  log_p = _log_softmax(logits, 1, False)
  # Each rank picks the labels that fall among its classes.
  loss, count = nll_loss_forward(log_p, labels, None, 1, -100)

  grad_log_p = nll_loss_backward(ones_like(loss), log_p, labels, None, 1, -100, count)
  grad_logits = _log_softmax_backward_data(grad_log_p, log_p, 1, torch.float32)
  grad_table = mm(t(grad_logits), hidden)

expect:
  tensors:
    log_p: {placements: [S(1)]}
    loss: {placements: [P(sum)]}
    count: {values: [7]}
    grad_logits: {placements: [S(1)]}
    grad_table: {placements: [S(0)]}
  # All-reduces of the 512 bytes of `hidden`, and three of 32 bytes: each token's maximum, its sum and
  # its gradient's sum. Gathering the logits once would move 96,096.
  max_traffic: 3648

---
# Five tokens do not divide by two ranks, and two are ignored, so the mean of the ranks' means would be wrong.
name: cross-entropy over sharded tokens and a sharded vocabulary
mesh: {dp: 2, tp: 2}

tensors:
  logits: {shape: [5, 1000], placements: [S(0), S(1)]}
  labels: {shape: [5], dtype: int64, values: [3, 499, 500, -100, -100], placements: [S(0), R]}

program: |
  loss = cross_entropy_loss(logits, labels, label_smoothing=0.1)
  # With equal logits, every label has the probability 1 / 1000.
  guess = cross_entropy_loss(zeros_like(logits), labels)

expect:
  tensors:
    loss: {placements: [P(sum), P(sum)]}
    guess: {values: [6.907755]}
  # For each loss, 40 bytes for the maxima, 40 for the sums and 16 for the count of labels.
  max_traffic: 192
