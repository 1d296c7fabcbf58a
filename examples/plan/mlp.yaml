# shardsim plan examples/plan/mlp.yaml --fit 600MiB --out planned.yaml
name: training step of an MLP
mesh: {dp: 4, tp: 2}
tensors:
  x: {shape: [8192, 4096], placements: [S(0), R]}
  w1: {shape: [4096, 16384], placements: any}
  w2: {shape: [16384, 4096], placements: any}
program: |
  h = relu(mm(x, w1))
  dy = sub(mm(h, w2), x)
  dh = threshold_backward(mm(dy, t(w2)), h, 0)
  sub_(w2, mm(t(h), dy), alpha=0.01)
  sub_(w1, mm(t(x), dh), alpha=0.01)
