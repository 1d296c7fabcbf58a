name: the demo plugin's ops in one program
mesh: {dp: 2, tp: 2}
tensors:
  a: {shape: [6, 8], placements: [S(0), S(1)]}
  b: {shape: [6, 8], placements: [S(0), S(1)]}
program: |
  h = demo.swiglu(a, b)
  demo.softsign_(h)
  m = demo.mean_square(h)
  y = demo.scale_rows(h, rsqrt(add(m, 1e-3)))
expect:
  tensors:
    m: {placements: [S(0), P(avg)]}
