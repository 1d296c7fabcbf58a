name: a wrong rule
mesh: 2
rules:
  aten.relu.default: ["P(sum) -> P(sum)"]
tensors:
  x: {shape: [4, 6], placements: [P(sum)]}
program: y = relu(x)
