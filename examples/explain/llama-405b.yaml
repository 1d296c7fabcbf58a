# Far too large to run. Try: shardsim explain examples/explain/llama-405b.yaml
name: one layer of a 405B-parameter transformer
description: >
  Weights are stored cut over both axes and gathered over dp before use. Between the two blocks the
  tokens are cut over tp as well, so each block starts with a gather and ends with a reduce-scatter.
mesh:
  dp: {size: 2048, latency: 2e-5, bandwidth: 25e9}
  tp: {size: 8, latency: 2e-6, bandwidth: 300e9}
tensors:
  x:      {shape: [2048, 8192, 16384], dtype: bfloat16, placements: [S(0), S(1)]}
  norm1:  {shape: [16384], dtype: bfloat16}
  norm2:  {shape: [16384], dtype: bfloat16}
  wq:     {shape: [16384, 16384], dtype: bfloat16, placements: [S(1), S(0)]}
  wk:     {shape: [1024, 16384], dtype: bfloat16, placements: [S(1), S(0)]}
  wv:     {shape: [1024, 16384], dtype: bfloat16, placements: [S(1), S(0)]}
  wo:     {shape: [16384, 16384], dtype: bfloat16, placements: [S(0), S(1)]}
  w_gate: {shape: [53248, 16384], dtype: bfloat16, placements: [S(1), S(0)]}
  w_up:   {shape: [53248, 16384], dtype: bfloat16, placements: [S(1), S(0)]}
  w_down: {shape: [16384, 53248], dtype: bfloat16, placements: [S(0), S(1)]}
program: |
  h = redistribute(rms_norm(x, [16384], norm1), [S(0), R])
  q = transpose(view(linear(h, redistribute(wq, [R, S(0)])), [2048, 8192, 128, 128]), 1, 2)
  k = transpose(view(linear(h, redistribute(wk, [R, S(0)])), [2048, 8192, 8, 128]), 1, 2)
  v = transpose(view(linear(h, redistribute(wv, [R, S(0)])), [2048, 8192, 8, 128]), 1, 2)
  a = scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
  a = linear(reshape(transpose(a, 1, 2), [2048, 8192, 16384]), redistribute(wo, [R, S(1)]))
  y = add(x, redistribute(a, [S(0), S(1)]))
  h = redistribute(rms_norm(y, [16384], norm2), [S(0), R])
  m = mul(silu(linear(h, redistribute(w_gate, [R, S(0)]))), linear(h, redistribute(w_up, [R, S(0)])))
  y = add(y, redistribute(linear(m, redistribute(w_down, [R, S(1)])), [S(0), S(1)]))
