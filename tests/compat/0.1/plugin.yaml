name: the plugin's ops
mesh: 2
tensors:
  x: {shape: [2, 2], values: [1, -2, 3, -4], placements: [S(0)]}
program: |
  old.by_rules_(x)
  y = old.by_decomposition(old.by_propagation(old.by_strategies(old.by_rules(x))))
expect:
  tensors:
    y: {values: [32, 0, 96, 0]}
---
name: the plugin's wrong rule
mesh: 2
tensors:
  x: {shape: [4], placements: [P(sum)]}
program: y = tanh(x)
expect:
  failure: {kind: wrong-result, line: 1}
