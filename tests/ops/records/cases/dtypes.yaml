name: a rotary embedding keeps shards and a pending sum
mesh: [2, 2]
tensors:
  q: {shape: [2, 4], placements: [S(0), P(sum)], values: [1, 2, 3, 4, 5, 6, 7, 8]}
  angle: {shape: [2], values: [0, 1.5707963]}
program: |
  turns = polar(ones_like(angle), angle)
  y = flatten(view_as_real(mul(view_as_complex(reshape(q, [2, 2, 2])), turns)), 1)
expect: {max_traffic: 0, tensors: {y: {placements: [S(0), P(sum)], values: [1, 2, -4, 3, 5, 6, -8, 7]}}}
---
name: complex arithmetic
mesh: 2
tensors:
  z: {shape: [2], dtype: complex128, placements: [S(0)], values: [[3, 4], [0, -2]]}
  w: {shape: [2], dtype: complex64, placements: [P(avg)], values: [[0, 1], [1, 1]]}
program: |
  quotient = div(z, w)
  size = abs(z)
  total = redistribute(sum(mul(z, conj(w))), [R])
  real = _to_copy(z, dtype=torch.float32)
  truth = _to_copy(z, dtype=torch.bool)
  scaled = mul(w, scalar_tensor(2, dtype=torch.float64))
expect:
  tensors:
    quotient: {dtype: complex128, values: [4, -3, -1, -1]}
    size: {dtype: float64, values: [5, 2]}
    total: {values: [2, -5]}
    real: {values: [3, 0]}
    truth: {values: [1, 1]}
    scaled: {dtype: complex64, values: [0, 2, 2, 2]}
---
name: an error in the imaginary parts alone is found
mesh: 2
tensors: {z: {shape: [1], dtype: complex64, placements: [P(sum)], locals: [[1, 0], [0, 1]]}}
rules: {aten.mul.Tensor: ["P(sum), P(sum) -> P(sum)"]}
program: y = mul(z, z)
expect: {failure: {kind: wrong-result, line: 1}}
---
name: views of complex numbers follow their base
mesh: 2
tensors: {z: {shape: [2], dtype: complex64, placements: [S(0)], values: [1, 2, 3, 4]}}
program: ["parts = view_as_real(z)", "mirrored = conj(z)", "mul_(z, 2)"]
expect: {tensors: {parts: {values: [2, 4, 6, 8]}, mirrored: {values: [2, -4, 6, -8]}}}
---
name: a write to the imaginary parts reaches the complex numbers
mesh: 2
tensors: {z: {shape: [2], dtype: complex64, placements: [S(0)], values: [1, 2, 3, 4]}}
program: zero_(imag(z))
expect: {tensors: {z: {values: [1, 0, 3, 0]}}}
---
name: a write to a conjugate is refused, and not lost
mesh: 2
tensors: {z: {shape: [2], dtype: complex64, placements: [S(0)]}}
program: mul_(conj(z), 2)
expect: {failure: {kind: refused, line: 1}}
---
name: an op that does not know complex numbers refuses them
mesh: 1
tensors: {z: {shape: [2], dtype: complex64}}
program: y = var(z)
expect: {failure: {kind: refused, line: 1}}
---
name: an op that does not know 8-bit floats refuses them
mesh: 1
tensors: {x: {shape: [2]}}
program: y = sum(x, dtype=torch.float8_e5m2)
expect: {failure: {kind: refused, line: 1}}
---
name: a row-parallel product of 8-bit floats counts its bias once
mesh: 2
tensors:
  x: {shape: [1, 2], placements: [S(1)], values: [1.06, 500]}
  w: {shape: [2, 1], dtype: float8_e5m2, placements: [S(0)], values: [3, 0.5]}
  scale: {shape: [], values: [2]}
  bias: {shape: [1], values: [7]}
program: y = _scaled_mm(_to_copy(x, dtype=torch.float8_e4m3fn), w, scale, scale, bias, None, torch.float32)
expect: {max_traffic: 0, tensors: {y: {placements: [P(sum)], values: [915]}}}
---
name: a scale taken from each shard alone is found
mesh: 2
tensors: {x: {shape: [2], placements: [S(0)], values: [3, 4]}}
ops:
  - schema: "my::quantize(Tensor x) -> Tensor"
    body: return _to_copy(div(x, amax(x)), dtype=torch.float8_e4m3fn)
    rules: ["S(0) -> S(0)"]
program: y = my.quantize(x)
expect: {failure: {kind: wrong-result, line: 1}}
---
name: bitwise reductions
mesh: [2, 3]
tensors:
  a: {shape: [5], dtype: int16, placements: [P(bxor), S(0)], values: [1, -2, 3, 300, 0]}
  b: {shape: [2], dtype: bool, values: [1, 0]}
  c: {shape: [1], dtype: uint8, placements: [P(band), R], locals: [[12], [12], [12], [10], [10], [10]]}
  d: {shape: [1], dtype: int64, placements: [P(bor), R], locals: [[12], [12], [12], [10], [10], [10]]}
program: |
  flipped = bitwise_xor(a, 1)
  none = bitwise_xor(a, a)
  same = redistribute(redistribute(b, [P(bxor), P(bxor)]), [R, R])
  both = redistribute(redistribute(redistribute(c, [R, S(0)]), [P(band), P(band)]), [R, R])
  either = redistribute(d, [R, R])
expect:
  tensors:
    flipped: {values: [0, -1, 2, 301, 1]}
    none: {placements: [P(bxor), S(0)], values: [0, 0, 0, 0, 0]}
    same: {values: [1, 0]}
    both: {values: [8]}
    either: {values: [14]}
---
name: PyTorch's shard order
mesh: [2, 2]
tensors: {x: {shape: [4], placements: "S(0)[1]S(0)[0]", values: [0, 1, 2, 3]}}
program: |
  y = neg(x)
  z = redistribute(x, [S(0)[0], S(0)[1]])
expect:
  tensors:
    y: {placements: "S(0)[1]S(0)[0]", locals: [[0], [-2], [-1], [-3]]}
    z: {placements: [S(0), S(0)], locals: [[0], [1], [2], [3]]}
