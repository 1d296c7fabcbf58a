#include "ops/structure/addressing.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "ops/structure/support.hpp"
#include "tensor/loop.hpp"

namespace shardsim::ops::structure {
namespace {

/// The operands of every loop here.
enum Operand { kAddressed, kOffsets, kValues };

template <class T>
T& element(const Run& run, int operand, int64_t position) {
  return *reinterpret_cast<T*>(run.data[operand] + position * run.step[operand]);
}

void for_each_addressed_run(const Tensor& tensor, const Addresses& addresses, const Tensor& values,
                            FunctionRef<void(const Run&)> visit) {
  if (tensor.numel() == 0) return;
  const Tensor operands[] = {tensor.as_strided(addresses.shape, addresses.strides), addresses.offsets, values};
  for_each_run(operands, visit);
}

enum class Direction : bool { read, write };

template <size_t kItemSize>
void move_elements(const Run& run, Direction direction) {
  for (int64_t i = 0; i < run.length; ++i) {
    const int64_t offset = element<int64_t>(run, kOffsets, i);
    if (offset == kAbsent) continue;
    std::byte* addressed = &element<std::byte>(run, kAddressed, i) + offset * static_cast<int64_t>(kItemSize);
    std::byte* value = &element<std::byte>(run, kValues, i);
    if (direction == Direction::read) std::swap(addressed, value);
    std::memcpy(addressed, value, kItemSize);
  }
}

/// A run with one offset is a plain copy, as of an embedding's row.
void move_row(const Run& run, DType dtype, Direction direction) {
  const int64_t offset = element<int64_t>(run, kOffsets, 0);
  if (offset == kAbsent) return;
  std::byte* row = run.data[kAddressed] + offset * item_size(dtype);
  if (direction == Direction::read) {
    convert_run(run.data[kValues], dtype, run.step[kValues], row, dtype, run.step[kAddressed], run.length);
  } else {
    convert_run(row, dtype, run.step[kAddressed], run.data[kValues], dtype, run.step[kValues], run.length);
  }
}

void move_at(const Tensor& tensor, const Addresses& addresses, const Tensor& values, Direction direction) {
  const int64_t bytes = item_size(tensor.dtype());
  const auto move_each = bytes == 1   ? move_elements<1>
                         : bytes == 2 ? move_elements<2>
                         : bytes == 4 ? move_elements<4>
                         : bytes == 8 ? move_elements<8>
                                      : move_elements<16>;
  for_each_addressed_run(tensor, addresses, values, [&](const Run& run) {
    if (run.step[kOffsets] == 0) return move_row(run, tensor.dtype(), direction);
    move_each(run, direction);
  });
}

/// Integers add and multiply unsigned, so that they wrap.
template <class T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

template <class T>
T combined(T held, T value, Reduction reduction) {
  if (reduction == Reduction::sum) return static_cast<T>(Wrapping<T>(held) + Wrapping<T>(value));
  if (reduction == Reduction::product) return static_cast<T>(Wrapping<T>(held) * Wrapping<T>(value));
  const bool is_nan = std::isnan(value);
  return is_nan || (reduction == Reduction::max ? value > held : value < held) ? value : held;
}

template <class T>
void combine_run(const Run& run, Reduction reduction) {
  const bool dense_row = run.step[kOffsets] == 0 && run.step[kAddressed] == sizeof(T) && run.step[kValues] == sizeof(T);
  if (dense_row && reduction == Reduction::sum) {
    const int64_t offset = element<int64_t>(run, kOffsets, 0);
    if (offset == kAbsent) return;
    T* row = &element<T>(run, kAddressed, offset);
    const T* values = &element<T>(run, kValues, 0);
#pragma omp simd
    for (int64_t i = 0; i < run.length; ++i) row[i] = combined(row[i], values[i], Reduction::sum);
    return;
  }
  for (int64_t i = 0; i < run.length; ++i) {
    const int64_t offset = element<int64_t>(run, kOffsets, i);
    if (offset == kAbsent) continue;
    T& held = (&element<T>(run, kAddressed, i))[offset];
    held = combined(held, element<T>(run, kValues, i), reduction);
  }
}

}  // namespace

Tensor offsets_of(const Tensor& indices, const IndexedDim& dim, int64_t stride, NegativeIndices negative) {
  Shape held_before(dim.held.size() + 1);
  for (size_t i = 0; i < dim.held.size(); ++i) held_before[i + 1] = held_before[i] + dim.held[i].length;
  const int64_t lowest = negative == NegativeIndices::from_end ? -dim.size : 0;

  Tensor offsets = copy_as(indices, DType::int64);
  for (int64_t& entry : std::span(offsets.data<int64_t>(), static_cast<size_t>(offsets.numel()))) {
    if (entry < lowest || entry >= dim.size) {
      refuse("index {} is out of range for dim {} of size {}", entry, dim.dim, dim.size);
    }
    const int64_t index = entry < 0 ? entry + dim.size : entry;
    const auto range = std::partition_point(dim.held.begin(), dim.held.end(),
                                            [&](const IndexRange& r) { return r.start + r.length <= index; });
    const bool is_held = range != dim.held.end() && range->start <= index;
    entry = is_held ? (held_before[range - dim.held.begin()] + index - range->start) * stride : kAbsent;
  }
  return offsets;
}

Tensor add_offsets(const Tensor& a, const Tensor& b) {
  const Tensor operands[] = {Tensor::empty(broadcast_shapes(a.shape(), b.shape()), DType::int64), a, b};
  for_each_run(operands, [](const Run& run) {
    for (int64_t i = 0; i < run.length; ++i) {
      const int64_t first = element<int64_t>(run, 1, i);
      const int64_t second = element<int64_t>(run, 2, i);
      element<int64_t>(run, 0, i) = first == kAbsent || second == kAbsent ? kAbsent : first + second;
    }
  });
  return operands[0];
}

Addresses slices_at(const Tensor& tensor, const IndexedDim& dim, const Tensor& indices, NegativeIndices negative) {
  Shape column = with_size(Shape(tensor.shape().size(), 1), dim.dim, indices.numel());
  return {with_size(tensor.shape(), dim.dim, indices.numel()), with_size(tensor.strides(), dim.dim, 0),
          offsets_of(indices, dim, tensor.strides()[dim.dim], negative).reshape(std::move(column))};
}

Tensor read_at(const Tensor& tensor, const Addresses& addresses) {
  const int64_t* offsets = addresses.offsets.data<int64_t>();
  const bool has_gaps = std::count(offsets, offsets + addresses.offsets.numel(), kAbsent) > 0;
  Tensor values = has_gaps ? Tensor::zeros(addresses.shape, tensor.dtype())
                           : Tensor::uninitialised(addresses.shape, tensor.dtype());
  move_at(tensor, addresses, values, Direction::read);
  return values;
}

void write_at(const Tensor& tensor, const Addresses& addresses, const Tensor& values) {
  move_at(tensor, addresses, values.to(tensor.dtype()), Direction::write);
}

void combine_at(const Tensor& tensor, const Addresses& addresses, const Tensor& values, Reduction reduction) {
  const auto combine = with_compute_type(tensor.dtype(), [](auto zero) { return &combine_run<decltype(zero)>; });
  for_each_addressed_run(tensor, addresses, values.to(tensor.dtype()),
                         [&](const Run& run) { combine(run, reduction); });
}

Tensor updated_at(const Tensor& tensor, const Addresses& addresses, const Tensor& values,
                  std::optional<Reduction> reduction) {
  const Tensor copy = copy_as(tensor, reduction ? compute_dtype(tensor.dtype()) : tensor.dtype());
  if (reduction) {
    combine_at(copy, addresses, values, *reduction);
  } else {
    write_at(copy, addresses, values);
  }
  return copy.to(tensor.dtype());
}

Tensor scaled(const Tensor& tensor, const Tensor& factors) {
  Tensor result = copy_as(tensor, compute_dtype(tensor.dtype()));
  combine_at(result, {result.shape(), result.strides(), Tensor::of_integers({}, {0})}, factors, Reduction::product);
  return result;
}

Tensor copy_layout(const Tensor& tensor) { return Tensor::meta(at_least_1d(tensor).shape(), tensor.dtype()); }

Tensor nonzero_coordinates(const Tensor& tensor) {
  const Tensor mask = tensor.dense(DType::boolean);
  const std::span flags(mask.data<uint8_t>(), static_cast<size_t>(mask.numel()));
  Tensor coordinates = Tensor::empty({std::count(flags.begin(), flags.end(), 1), mask.ndim()}, DType::int64);
  int64_t* row = coordinates.data<int64_t>();
  Shape position(mask.shape().size(), 0);
  for (const uint8_t flag : flags) {
    if (flag != 0) row = std::copy(position.begin(), position.end(), row);
    for (int dim = mask.ndim() - 1; dim >= 0 && ++position[dim] == mask.shape()[dim]; --dim) position[dim] = 0;
  }
  return coordinates;
}

void check_index_dtype(const Tensor& indices) {
  if (indices.dtype() != DType::int64 && indices.dtype() != DType::int32) {
    refuse("the indices are {}, but must be int64 or int32", to_string(indices.dtype()));
  }
}

}  // namespace shardsim::ops::structure
