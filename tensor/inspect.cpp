#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "tensor/loop.hpp"
#include "tensor/random.hpp"
#include "tensor/tensor.hpp"

namespace shardsim {
namespace {

template <class Bits>
bool same_bits(const Run& run) {
  if (run.step[0] == sizeof(Bits) && run.step[1] == sizeof(Bits)) {
    return std::memcmp(run.data[0], run.data[1], static_cast<size_t>(run.length) * sizeof(Bits)) == 0;
  }
  bool same = true;
  for (int64_t i = 0; i < run.length; ++i) {
    same &= std::memcmp(run.data[0] + i * run.step[0], run.data[1] + i * run.step[1], sizeof(Bits)) == 0;
  }
  return same;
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
  if (a.is_contiguous() && b.is_contiguous())
    return std::memcmp(a.data(), b.data(), static_cast<size_t>(a.bytes())) == 0;
  if (is_complex(a.dtype())) return identical(as_real(a), as_real(b));
  const int64_t size = item_size(a.dtype());
  const auto compare = size == 4   ? same_bits<uint32_t>
                       : size == 8 ? same_bits<uint64_t>
                       : size == 2 ? same_bits<uint16_t>
                                   : same_bits<uint8_t>;
  // Order does not matter here, so follow memory.
  Shape order(a.shape().size());
  std::iota(order.begin(), order.end(), int64_t{0});
  std::sort(order.begin(), order.end(), [&](int64_t x, int64_t y) { return a.strides()[x] > a.strides()[y]; });
  const bool in_order = std::is_sorted(order.begin(), order.end());
  bool same = true;
  const Tensor operands[] = {in_order ? a : a.permute(order), in_order ? b : b.permute(order)};
  for_each_run(operands, [&](const Run& run) { same = same && compare(run); });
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
