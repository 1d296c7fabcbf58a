# A mixture of six experts, with both the tokens and the experts spread over the ranks. One all-to-all takes each
# token to its expert, and a second brings the result home.
name: experts over all-to-all, by hand
mesh: {ep: 3}

tensors:
  x: {shape: [14, 8], placements: [S(0)]}
  choice: {shape: [14], dtype: int64, range: [0, 6], placements: [S(0)]}
  w: {shape: [6, 8, 8], placements: [S(0)]}

reference: |
  y = squeeze(bmm(unsqueeze(x, 1), index_select(w, 0, choice)), 1)

program: |
  n = group_size("ep")
  # All-to-all takes equal parts, so a rank that is short of tokens or experts pads them with zeros.
  slots = (14 + n - 1) // n
  held = (6 + n - 1) // n
  tokens = slice(constant_pad_nd(to_local(x), [0, 0, 0, slots]), 0, 0, slots)
  chosen = slice(constant_pad_nd(to_local(choice), [0, slots]), 0, 0, slots)
  experts = slice(constant_pad_nd(to_local(w), [0, 0, 0, 0, 0, held]), 0, 0, held)

  # [expert, slot, feature], with each token in the row of its expert.
  outbox = mul(unsqueeze(eq(unsqueeze(arange(n * held), 1), chosen), 2), tokens)
  computed = bmm(all_to_all(outbox, 0, 1, "ep"), experts)
  returned = all_to_all(computed, 1, 0, "ep")

  y = from_local(slice(sum(returned, [0]), 0, 0, size(to_local(x), 0)), [S(0)], [14, 8])

---
# Every shape fits, but a rank keeps what its experts computed for the others' tokens.
name: experts whose results are not sent home
mesh: {ep: 3}

tensors:
  x: {shape: [14, 8], placements: [S(0)]}
  choice: {shape: [14], dtype: int64, range: [0, 6], placements: [S(0)]}
  w: {shape: [6, 8, 8], placements: [S(0)]}

reference: |
  y = squeeze(bmm(unsqueeze(x, 1), index_select(w, 0, choice)), 1)

program: |
  n = group_size("ep")
  slots = (14 + n - 1) // n
  held = (6 + n - 1) // n
  tokens = slice(constant_pad_nd(to_local(x), [0, 0, 0, slots]), 0, 0, slots)
  chosen = slice(constant_pad_nd(to_local(choice), [0, slots]), 0, 0, slots)
  experts = slice(constant_pad_nd(to_local(w), [0, 0, 0, 0, 0, held]), 0, 0, held)

  outbox = mul(unsqueeze(eq(unsqueeze(arange(n * held), 1), chosen), 2), tokens)
  computed = bmm(all_to_all(outbox, 0, 1, "ep"), experts)
  returned = reshape(computed, [n * held, slots, 8])

  y = from_local(slice(sum(returned, [0]), 0, 0, size(to_local(x), 0)), [S(0)], [14, 8])

expect:
  failure: {kind: wrong-result, line: 12}
