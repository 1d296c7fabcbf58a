# A wrong rule, caught. It claims that relu can run on the pieces of a pending sum,
# but relu(a) + relu(b) is not relu(a + b).
name: a wrong rule for relu is caught
mesh: 4

# These replace the op's built-in strategy, in this scenario only: inputs -> results, on one mesh axis.
rules:
  aten.relu.default: ["P(sum) -> P(sum)"]

tensors:
  x: {shape: [4, 8], placements: [S(1)]}
  w: {shape: [8, 6], placements: [S(0)]}

program: |
  y = mm(x, w)
  z = relu(y)

# The scenario passes because it expects this failure. Delete these two lines to see the report.
expect:
  failure: {kind: wrong-result, line: 2}
