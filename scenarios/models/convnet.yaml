# A convolution, batch norm and pooling over an uneven batch, and their gradients.
# Batch norm uses the whole batch's statistics, for which ranks exchange a few sums for each channel.
name: data-parallel convolution block with synchronised batch norm
mesh: {dp: 4}

tensors:
  images: {shape: [7, 3, 8, 8], placements: [S(0)]}
  filters: {shape: [4, 3, 3, 3]}
  gain: {shape: [4]}
  shift: {shape: [4]}
  running_mean: {shape: [4], values: [0, 0, 0, 0]}
  running_var: {shape: [4], values: [1, 1, 1, 1]}

program: |
  features = convolution(images, filters, None, [1, 1], [1, 1], [1, 1], False, [0, 0], 1)
  normed, centre, invstd = native_batch_norm(features, gain, shift, running_mean, running_var, True, 0.1, 1e-5)
  pooled, winners = max_pool2d_with_indices(normed, [2, 2])

  grad_normed = max_pool2d_with_indices_backward(ones_like(pooled), normed, [2, 2], [], [0, 0], [1, 1], False, winners)
  grad_features, grad_gain, grad_shift = native_batch_norm_backward(grad_normed, features, gain, None, None, centre, invstd, True, 1e-5, [True, True, True])
  grad_images, grad_filters, grad_bias = convolution_backward(grad_features, images, filters, None, [1, 1], [1, 1], [1, 1], False, [0, 0], 1, [False, True, False])

expect:
  tensors:
    pooled: {placements: [S(0)]}
    running_var: {placements: [R]}
    # Each channel has 7 * 4 * 4 pooled pixels.
    grad_shift: {values: [112, 112, 112, 112]}
    grad_filters: {placements: [P(sum)]}
  # Four all-reduces of four float64 sums: 4 * 2 * 3 * 32.
  max_traffic: 768
