#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>
#include <span>

#include "tensor/layout.hpp"
#include "tensor/parallel.hpp"
#include "tensor/random.hpp"
#include "tensor/tensor.hpp"

namespace shardsim {
namespace {

// Large tensors are compared on several threads.
constexpr int64_t kElementsPerTile = 1 << 17;
constexpr int64_t kMostTiles = 16;

/// One dim of two tensors of one shape. Steps are in bytes.
struct PairedDim {
  int64_t size;
  int64_t step_a;
  int64_t step_b;
};

template <class Bits>
bool same_run(const std::byte* a, const std::byte* b, const PairedDim& run) {
  if (run.step_a == sizeof(Bits) && run.step_b == sizeof(Bits)) {
    return std::memcmp(a, b, static_cast<size_t>(run.size) * sizeof(Bits)) == 0;
  }
  Bits differing = 0;
  for (int64_t i = 0; i < run.size; ++i) {
    Bits x;
    Bits y;
    std::memcpy(&x, a + i * run.step_a, sizeof x);
    std::memcpy(&y, b + i * run.step_b, sizeof y);
    differing |= x ^ y;
  }
  return differing == 0;
}

/// `dims` are outermost first, and at least two.
template <class Bits>
bool same_bits(const std::byte* a, const std::byte* b, std::span<const PairedDim> dims) {
  const PairedDim& outer = dims[0];
  if (dims.size() > 2) {
    for (int64_t i = 0; i < outer.size; ++i) {
      if (!same_bits<Bits>(a + i * outer.step_a, b + i * outer.step_b, dims.subspan(1))) return false;
    }
    return true;
  }
  // Where one tensor is read across its rows, short runs keep those rows in the cache.
  constexpr int64_t kShortRun = 32;
  const PairedDim& inner = dims[1];
  const int64_t length =
      outer.size > 1 && inner.step_b > outer.step_b && inner.step_b > int64_t{sizeof(Bits)} ? kShortRun : inner.size;
  for (int64_t done = 0; done < inner.size; done += length) {
    const PairedDim run{std::min(length, inner.size - done), inner.step_a, inner.step_b};
    for (int64_t i = 0; i < outer.size; ++i) {
      if (!same_run<Bits>(a + i * outer.step_a + done * run.step_a, b + i * outer.step_b + done * run.step_b, run))
        return false;
    }
  }
  return true;
}

/// Order does not matter to a comparison, so this follows `a`'s memory, and merges dims that both step through evenly.
std::span<const PairedDim> pair_dims(const Tensor& a, const Tensor& b, std::span<PairedDim, kMaxDims + 2> dims) {
  const int64_t width = item_size(a.dtype());
  dims[0] = dims[1] = {1, 0, 0};
  size_t end = 2;
  for (size_t d = 0; d < a.shape().size(); ++d) {
    if (a.shape()[d] == 1) continue;
    const PairedDim dim{a.shape()[d], a.strides()[d] * width, b.strides()[d] * width};
    size_t place = end++;
    for (; place > 2 && dims[place - 1].step_a < dim.step_a; --place) dims[place] = dims[place - 1];
    dims[place] = dim;
  }
  size_t last = 1;
  for (size_t d = 2; d < end; ++d) {
    const PairedDim dim = dims[d];
    if (last > 1 && dims[last].step_a == dim.step_a * dim.size && dims[last].step_b == dim.step_b * dim.size) {
      dims[last] = {dims[last].size * dim.size, dim.step_a, dim.step_b};
    } else {
      dims[++last] = dim;
    }
  }
  const size_t first = std::min<size_t>(2, last - 1);
  return dims.subspan(first, last + 1 - first);
}

bool same_elements_in_memory(const Tensor& a, const Tensor& b) {
  for (size_t d = 0; d < a.shape().size(); ++d) {
    if (a.shape()[d] != 1 && a.strides()[d] != b.strides()[d]) return false;
  }
  return a.data() == b.data();
}

/// The shortest text that reads back as the same element.
std::string format_element(const Tensor& tensor, int64_t position) {
  if (is_complex(tensor.dtype())) {
    const Tensor parts = as_real(tensor);
    const std::string imaginary = format_element(parts, 2 * position + 1);
    return fmt::format("{}{}{}j", format_element(parts, 2 * position), imaginary[0] == '-' ? "" : "+", imaginary);
  }
  const Scalar value = tensor.at(position);
  if (!value.is_floating() || std::isnan(value.to_double())) return to_string(value);
  if (tensor.dtype() == DType::float64) return fmt::format("{}", value.to_double());
  return fmt::format("{}", static_cast<float>(value.to_double()));
}

void format_dim(const Tensor& tensor, size_t dim, int64_t limit, int64_t& position, std::string& text) {
  if (dim == tensor.shape().size()) {
    text += format_element(tensor, position++);
    return;
  }
  text += '[';
  for (int64_t i = 0; i < tensor.shape()[dim]; ++i) {
    if (i > 0) text += ", ";
    if (position >= limit) {
      text += "...";
      break;
    }
    format_dim(tensor, dim + 1, limit, position, text);
  }
  text += ']';
}

}  // namespace

bool repeats_elements(const Tensor& tensor) {
  const Shape& shape = tensor.shape();
  const Shape& strides = tensor.strides();
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    if (shape[dim] <= 1) continue;
    if (strides[dim] == 0) return true;
    if (tensor.is_contiguous()) continue;
    // As in the windows of `unfold`, a step along this dim may end among the elements of the dims inside it.
    int64_t inner_reach = 0;
    for (size_t other = 0; other < shape.size(); ++other) {
      if (other != dim && strides[other] <= strides[dim]) inner_reach += (shape[other] - 1) * strides[other];
    }
    if (strides[dim] > 0 && inner_reach >= strides[dim]) return true;
  }
  return false;
}

bool identical(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype() || a.shape() != b.shape()) return false;
  if (same_elements_in_memory(a, b)) return true;
  if (a.is_meta() || b.is_meta()) return false;
  const int64_t tiles = std::min(a.numel() / kElementsPerTile, kMostTiles);
  if (tiles < 2 && a.is_contiguous() && b.is_contiguous())
    return std::memcmp(a.data(), b.data(), static_cast<size_t>(a.bytes())) == 0;
  if (is_complex(a.dtype())) return identical(as_real(a), as_real(b));
  const int64_t size = item_size(a.dtype());
  const auto compare = size == 4   ? same_bits<uint32_t>
                       : size == 8 ? same_bits<uint64_t>
                       : size == 2 ? same_bits<uint16_t>
                                   : same_bits<uint8_t>;
  PairedDim room[kMaxDims + 2];
  const std::span<const PairedDim> dims = pair_dims(a, b, room);
  if (tiles < 2) return compare(a.data(), b.data(), dims);

  const size_t cut = dims[0].size > 1 ? 0 : 1;
  std::atomic<bool> same = true;
  parallel_for(tiles, [&](int64_t index) {
    const IndexRange range = chunk(dims[cut].size, tiles, index);
    if (!same || range.length == 0) return;
    std::vector<PairedDim> tile(dims.begin(), dims.end());
    tile[cut].size = range.length;
    if (!compare(a.data() + range.start * dims[cut].step_a, b.data() + range.start * dims[cut].step_b, tile))
      same = false;
  });
  return same;
}

uint64_t digest(const Tensor& tensor) {
  auto seed = static_cast<uint64_t>(tensor.dtype());
  for (const int64_t size : tensor.shape()) seed = mix(seed, static_cast<uint64_t>(size));
  if (tensor.is_meta()) return seed;
  const Tensor dense = tensor.contiguous();
  return XXH3_64bits_withSeed(dense.data(), static_cast<size_t>(dense.bytes()), seed);
}

std::string describe(const Tensor& tensor) {
  return tensor.defined() ? std::string(to_string(tensor.dtype())) + to_string(tensor.shape()) : "None";
}

std::string format_values(const Tensor& tensor, int64_t limit) {
  if (!tensor.defined() || tensor.is_meta()) return describe(tensor);
  if (tensor.numel() == 0) return "[]";
  std::string text;
  int64_t position = 0;
  format_dim(tensor, 0, limit, position, text);
  return text;
}

}  // namespace shardsim
