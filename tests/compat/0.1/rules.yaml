name: mean
tensors: {a: {shape: [5, 4]}}
call: mean(a)
rules: ["S(0) -> P(avg) if even", "P(sum) -> P(sum)"]
unsound: ["S(0) -> P(avg)"]
---
name: relu
op: aten.relu.default
mesh: [3]
rules: ["S(0) -> S(0)"]
