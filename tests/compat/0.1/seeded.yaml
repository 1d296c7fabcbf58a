# With --seed 7.
name: seeded values
mesh: 2
tensors:
  t_float64: {shape: [2, 3], dtype: float64}
  t_float32: {shape: [2, 3], dtype: float32}
  t_float16: {shape: [2, 3], dtype: float16}
  t_bfloat16: {shape: [2, 3], dtype: bfloat16}
  t_int64: {shape: [2, 3], dtype: int64}
  t_int32: {shape: [2, 3], dtype: int32}
  t_int8: {shape: [2, 3], dtype: int8}
  t_uint8: {shape: [2, 3], dtype: uint8}
  t_bool: {shape: [2, 3], dtype: bool}
  ranged: {shape: [2, 3], range: [-0.5, 100]}
  indices: {shape: [2, 3], dtype: int64, range: [0, 1000]}
  pending: {shape: [2, 3], placements: [P(sum)]}
program: y = neg(ranged)
expect:
  tensors:
    t_float64: {values: [-0.1571044921875, -0.353790283203125, -0.756317138671875, -0.248291015625, 0.52667236328125, 0.105438232421875]}
    t_float32: {values: [-0.29705810546875, 0.679656982421875, 0.88525390625, 0.2286376953125, 0.1917724609375, 0.95550537109375]}
    t_float16: {values: [-0.97607421875, -0.1044921875, -0.6142578125, 0.138671875, -0.92431640625, -0.51953125]}
    t_bfloat16: {values: [-0.75, 0.93359375, 0.9140625, -0.5859375, 0.4296875, -0.5546875]}
    t_int64: {values: [4, -1, -4, -3, 2, -4]}
    t_int32: {values: [-6, -2, -8, 6, 6, 2]}
    t_int8: {values: [7, -3, 7, 5, 1, -8]}
    t_uint8: {values: [6, 1, 3, 6, 3, 3]}
    t_bool: {values: [0, 0, 1, 1, 1, 0]}
    ranged: {values: [95.255859375, 26.1005859375, 53.287109375, 46.2470703125, 37.4501953125, 74.0107421875]}
    indices: {values: [730, 316, 225, 277, 971, 471]}
    pending: {values: [0.334564208984375, 0.745269775390625, 0.047760009765625, -0.055908203125, 0.402374267578125, 0.556732177734375]}
