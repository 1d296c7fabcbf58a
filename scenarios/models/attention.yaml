# Causal self-attention with 4 heads of 4 features, split three ways.

# Each rank owns one head: its rows of the query, key and value weights, and its columns of the output weight.
name: attention, tensor-parallel
mesh: {tp: 4}

tensors:
  x: {shape: [2, 8, 16], placements: [R]}  # batch, position, feature
  wq: {shape: [16, 16], placements: [S(0)]}
  wk: {shape: [16, 16], placements: [S(0)]}
  wv: {shape: [16, 16], placements: [S(0)]}
  wo: {shape: [16, 16], placements: [S(1)]}

program: |
  # Splitting the features into heads moves the shard to the head dim.
  q = transpose(view(linear(x, wq), [2, 8, 4, 4]), 1, 2)
  k = transpose(view(linear(x, wk), [2, 8, 4, 4]), 1, 2)
  v = transpose(view(linear(x, wv), [2, 8, 4, 4]), 1, 2)
  heads = scaled_dot_product_attention(q, k, v, is_causal=True)
  projected = linear(reshape(transpose(heads, 1, 2), [2, 8, 16]), wo)
  y = add(x, redistribute(projected, [R]))

expect:
  tensors:
    heads: {placements: [S(1)]}
    projected: {placements: [P(sum)]}
    y: {placements: [R]}
  # One all-reduce of 1,024 bytes: 2 * 3 * 1,024.
  max_traffic: 6144

---
# Outside the heads, each rank keeps only its positions. The all-reduce becomes an all-gather and a reduce-scatter.
name: attention, tensor- and sequence-parallel
mesh: {tp: 4}

tensors:
  x: {shape: [2, 8, 16], placements: [S(1)]}
  gain: {shape: [16], placements: [R]}
  wq: {shape: [16, 16], placements: [S(0)]}
  wk: {shape: [16, 16], placements: [S(0)]}
  wv: {shape: [16, 16], placements: [S(0)]}
  wo: {shape: [16, 16], placements: [S(1)]}

program: |
  normed = rms_norm(x, [16], gain)
  whole = redistribute(normed, [R])
  q = transpose(view(linear(whole, wq), [2, 8, 4, 4]), 1, 2)
  k = transpose(view(linear(whole, wk), [2, 8, 4, 4]), 1, 2)
  v = transpose(view(linear(whole, wv), [2, 8, 4, 4]), 1, 2)
  heads = scaled_dot_product_attention(q, k, v, is_causal=True)
  projected = linear(reshape(transpose(heads, 1, 2), [2, 8, 16]), wo)
  y = add(x, redistribute(projected, [S(1)]))

expect:
  tensors:
    normed: {placements: [S(1)]}
    y: {placements: [S(1)]}
  # 3 * 1,024 for each of the two collectives: no more than tensor parallelism alone.
  max_traffic: 6144

---
# Decoding one token against a long cache that is cut by position. The keys and values never move:
# the softmax exchanges a maximum and a sum for each head, and the weighted values add up.
name: attention over a sharded key-value cache
mesh: {cp: 4}

tensors:
  q: {shape: [1, 4, 1, 8], placements: [R]}  # batch, head, position, feature
  keys: {shape: [1, 4, 250, 8], placements: [S(2)]}
  values: {shape: [1, 4, 250, 8], placements: [S(2)]}

program: |
  pending = scaled_dot_product_attention(q, keys, values)
  y = redistribute(pending, [R])

expect:
  tensors:
    pending: {placements: [P(sum)]}
  # All-reduces of 16, 16 and 128 bytes. Gathering the cache would move 192,000.
  max_traffic: 960
