# Five rows on four ranks. Pieces have ceil(5 / 4) = 2 rows, so rank 2 gets one and rank 3 none.
name: uneven and empty shards
mesh: 4

tensors:
  x:
    shape: [5, 2]
    placements: [S(0)]
    values: [[1, 2], [3, 4], [5, 6], [7, 8], [9, 10]]

program: |
  doubled = mul(x, 2)
  # The mean of the ranks' means would be wrong here.
  average = mean(x, [0])

expect:
  tensors:
    # locals lists what each rank holds, and values the whole tensor.
    doubled: {locals: [[2, 4, 6, 8], [10, 12, 14, 16], [18, 20], []]}
    average: {values: [5, 6]}
