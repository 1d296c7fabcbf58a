#include "propagator/sampler.hpp"

namespace shardsim {

Value Sampler::tensor(Shape shape, DType dtype, Domain domain) {
  tensors_.push_back({Tensor::meta(shape, dtype), std::move(domain)});
  return TensorRef{static_cast<int>(tensors_.size()) - 1};
}

Value Sampler::indices(Shape shape, int64_t bound) {
  return tensor(std::move(shape), DType::int64, Domain::between(0, static_cast<double>(bound)));
}

int64_t Sampler::size() {
  constexpr int64_t kSizes[] = {1, 2, 2, 3, 3, 4, 4, 4, 5, 6, 6, 7};
  return kSizes[integer(0, std::ssize(kSizes) - 1)];
}

Shape Sampler::shape(int min_dims, int max_dims) {
  constexpr int64_t kMostElements = 200;
  Shape sizes(static_cast<size_t>(integer(min_dims, max_dims)));
  int64_t elements = 1;
  for (const int64_t dim : permutation(std::ssize(sizes))) {
    const int64_t drawn = size();
    sizes[static_cast<size_t>(dim)] = elements * drawn <= kMostElements ? drawn : elements * 2 <= kMostElements ? 2 : 1;
    elements *= sizes[static_cast<size_t>(dim)];
  }
  return sizes;
}

Shape Sampler::broadcastable(const Shape& shape) {
  if (chance()) return shape;
  Shape smaller(shape.begin() + (chance() ? integer(0, std::ssize(shape)) : 0), shape.end());
  for (int64_t& size : smaller) {
    if (chance(0.35)) size = 1;
  }
  return smaller;
}

int64_t Sampler::dim(size_t ndim) {
  const int64_t count = ndim == 0 ? 1 : static_cast<int64_t>(ndim);
  const int64_t drawn = integer(0, count - 1);
  return chance(0.3) ? drawn - count : drawn;
}

Shape Sampler::dims(size_t ndim) {
  if (ndim == 0) return {};
  const auto count = static_cast<int64_t>(ndim);
  Shape chosen = permutation(count);
  chosen.resize(static_cast<size_t>(chance() ? 1 : integer(1, count)));
  for (int64_t& dim : chosen) {
    if (chance(0.3)) dim -= count;
  }
  return chosen;
}

DType Sampler::floating() {
  if (chance(0.12)) return chance() ? DType::float16 : DType::bfloat16;
  return chance(0.6) ? DType::float32 : DType::float64;
}

DType Sampler::integral() { return pick<DType>({DType::int64, DType::int64, DType::int32, DType::int8, DType::uint8}); }

DType Sampler::numeric() { return chance(0.65) ? floating() : integral(); }

DType Sampler::any_dtype() { return chance(0.1) ? DType::boolean : numeric(); }

Scalar Sampler::number(DType dtype) {
  if (dtype == DType::boolean) return chance();
  if (is_floating(dtype)) return pick<double>({-2.5, -1, -0.5, 0, 0.25, 0.5, 1, 1.5, 2, 3});
  return integer(dtype == DType::uint8 ? 0 : -3, 3);
}

}  // namespace shardsim
