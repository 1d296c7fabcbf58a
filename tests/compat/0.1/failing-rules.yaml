name: a wrong claim
tensors: {a: {shape: [4, 3], range: [-2, 2]}}
call: relu(a)
rules: ["P(sum) -> P(sum)"]
