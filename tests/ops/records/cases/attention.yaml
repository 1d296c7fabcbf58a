name: grouped heads stay sharded, forward and backward
mesh: [2, 2]
tensors:
  q: {shape: [2, 4, 5, 3], placements: [S(0), S(1)]}
  k: {shape: [2, 2, 5, 3], placements: [S(0), S(1)]}
program: |
  o, l = _scaled_dot_product_flash_attention_for_cpu(q, k, k, is_causal=True)
  dq, dk, dv = _scaled_dot_product_flash_attention_for_cpu_backward(q, q, k, k, o, l, 0.0, True)
expect: {max_traffic: 0, tensors: {o: {placements: [S(0), S(1)]}, dk: {placements: [S(0), S(1)]}}}
---
name: more ranks than heads of the key, and sharded queries under a causal mask
mesh: [4, 3]
tensors:
  q: {shape: [1, 4, 7, 3], placements: [S(1), S(2)]}
  k: {shape: [1, 2, 7, 3]}
program: |
  o, l = _scaled_dot_product_flash_attention_for_cpu(q, k, k, is_causal=True)
  dq, dk, dv = _scaled_dot_product_flash_attention_for_cpu_backward(q, q, k, k, o, l, 0.0, True)
expect: {max_traffic: 0, tensors: {dq: {placements: [S(1), S(2)]}, dk: {placements: [P(sum), P(sum)]}}}
---
name: the plain kernel does not know where its queries stand
mesh: 2
tensors:
  q: {shape: [1, 1, 4, 3], placements: [S(2)]}
  k: {shape: [1, 1, 4, 3]}
rules: {aten._scaled_dot_product_flash_attention_for_cpu.default: ["S(2), R, R -> S(2), S(2)"]}
program: o, l = _scaled_dot_product_flash_attention_for_cpu(q, k, k, is_causal=True)
expect: {failure: {kind: wrong-result, line: 1}}
---
name: several blocks of queries give what the unfused op gives
mesh: 1
tensors:
  q: {shape: [1, 1, 131, 2], dtype: float64}
program: |
  o, l = _scaled_dot_product_flash_attention_for_cpu(q, q, q, is_causal=True)
  error = max(abs(sub(o, scaled_dot_product_attention(q, q, q, is_causal=True))))
expect: {tensors: {error: {values: [0]}}}
---
name: the flash kernel lines the last query up with the last key
mesh: 1
tensors:
  q: {shape: [1, 1, 2, 1], values: [0, 0]}
  v: {shape: [1, 1, 3, 1], values: [2, 4, 12]}
program: |
  flash, l, a, b, c, d, e, f, g = _scaled_dot_product_flash_attention(q, v, v, is_causal=True)
  efficient, l, a, b = _scaled_dot_product_efficient_attention(q, v, v, None, True, is_causal=True)
expect: {tensors: {flash: {values: [3, 6]}, efficient: {values: [2, 3]}, l: {shape: [1, 1, 32]}}}
---
name: with dropout and a bias, the gradients are the slope of the forward pass
mesh: 2
tensors:
  q: {shape: [2, 4, 3, 2], dtype: float64, placements: [S(0)]}
  k: {shape: [2, 2, 5, 2], dtype: float64, placements: [S(0)]}
  v: {shape: [2, 2, 5, 3], dtype: float64, placements: [S(0)]}
  b: {shape: [1, 4, 1, 5], dtype: float64}
  g: {shape: [2, 4, 3, 3], dtype: float64, placements: [S(0)]}
program: |
  o, l, s, t = _scaled_dot_product_efficient_attention(q, k, v, b, True, 0.25)
  dq, dk, dv, db = _scaled_dot_product_efficient_attention_backward(g, q, k, v, b, o, l, s, t, 0.25, [True, True, True, True])
  slope = add(add(sum(mul(dq, q)), sum(mul(dk, k))), add(sum(mul(dv, v)), sum(mul(db, b))))
  above, l, s, t = _scaled_dot_product_efficient_attention(mul(q, 1.00001), mul(k, 1.00001), mul(v, 1.00001), mul(b, 1.00001), True, 0.25)
  below, l, s, t = _scaled_dot_product_efficient_attention(mul(q, 0.99999), mul(k, 0.99999), mul(v, 0.99999), mul(b, 0.99999), True, 0.25)
  error = sub(slope, div(sum(mul(sub(above, below), g)), 0.00002))
  whole, l, s, t = _scaled_dot_product_efficient_attention(q, k, v, b, True)
  drops = any(ne(o, whole))
expect: {tensors: {error: {values: [0]}, drops: {values: [1]}, db: {placements: [P(sum)]}}}
