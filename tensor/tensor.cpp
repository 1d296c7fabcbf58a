#include "tensor/tensor.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "tensor/element.hpp"
#include "tensor/error.hpp"
#include "tensor/loop.hpp"
#include "tensor/storage.hpp"

namespace shardsim {
namespace {

bool row_major(const Shape& shape, const Shape& strides) {
  int64_t expected = 1;
  for (size_t d = shape.size(); d-- > 0;) {
    if (shape[d] != 1 && strides[d] != expected) return false;
    expected *= shape[d];
  }
  return true;
}

[[noreturn, gnu::cold, gnu::noinline]] void refuse_strides(const Shape& shape, const Shape& strides) {
  refuse("strides {} do not fit shape {}", to_string(strides), to_string(shape));
}

template <class T>
Tensor from_values(const Shape& shape, const std::vector<T>& values, DType own, DType dtype) {
  Tensor result = Tensor::uninitialised(shape, dtype);
  if (static_cast<int64_t>(values.size()) != result.numel()) {
    refuse("shape {} takes {} values, not {}", to_string(result.shape()), result.numel(), values.size());
  }
  convert_run(result.data(), dtype, item_size(dtype), reinterpret_cast<const std::byte*>(values.data()), own, sizeof(T),
              result.numel());
  return result;
}

template <class T>
std::vector<T> to_values(const Tensor& tensor, DType dtype) {
  if (tensor.is_meta() && tensor.numel() > 0) refuse("a meta tensor has no values");
  std::vector<T> values(static_cast<size_t>(tensor.numel()));
  auto* next = reinterpret_cast<std::byte*>(values.data());
  const auto append = [&](const std::byte* from, int64_t step, int64_t length) {
    convert_run(next, dtype, sizeof(T), from, tensor.dtype(), step, length);
    next += length * sizeof(T);
  };
  if (tensor.is_contiguous()) {
    append(tensor.data(), item_size(tensor.dtype()), tensor.numel());
  } else {
    for_each_run({&tensor, 1}, [&](const Run& run) { append(run.data[0], run.step[0], run.length); });
  }
  return values;
}

std::byte* element_at(const Tensor& tensor, int64_t position) {
  if (position < 0 || position >= tensor.numel()) refuse("{} has no element {}", describe(tensor), position);
  if (tensor.is_meta()) refuse("a meta tensor has no values");
  if (tensor.is_contiguous()) return tensor.data() + position * item_size(tensor.dtype());
  int64_t offset = 0;
  for (size_t d = tensor.shape().size(); d-- > 0;) {
    offset += position % tensor.shape()[d] * tensor.strides()[d];
    position /= tensor.shape()[d];
  }
  return tensor.data() + offset * item_size(tensor.dtype());
}

}  // namespace

inline void Tensor::Impl::set_sizes(const Shape& sizes, const Shape& steps) {
  // For so few, this is quicker than assigning them.
  if (shape.capacity() < sizes.size()) {
    shape.reserve(std::max<size_t>(sizes.size(), 4));
    strides.reserve(shape.capacity());
  }
  shape.clear();
  strides.clear();
  for (size_t d = 0; d < sizes.size(); ++d) {
    shape.push_back(sizes[d]);
    strides.push_back(steps[d]);
  }
}

void Tensor::Impl::lay_out(const Shape& sizes, int64_t count, DType of_dtype) {
  set_sizes(sizes, sizes);
  int64_t stride = 1;
  for (size_t d = sizes.size(); d-- > 0;) {
    strides[d] = stride;
    stride *= std::max<int64_t>(sizes[d], 1);
  }
  data = static_cast<std::byte*>(storage.get());
  numel = count;
  dtype = of_dtype;
  contiguous = true;
}

Tensor Tensor::draft_view() const {
  Tensor view = blank();
  view.impl_->set_sizes(shape(), strides());
  view.impl_->storage = storage();
  view.impl_->data = data();
  view.impl_->dtype = dtype();
  return view;
}

Tensor Tensor::settled(int64_t offset) && {
  impl_->numel = element_count(shape());
  impl_->contiguous = numel() == 0 || row_major(shape(), strides());
  if (!is_meta() && numel() > 0) impl_->data += offset * item_size(dtype());
  return std::move(*this);
}

Tensor Tensor::meta(const Shape& shape, DType dtype) {
  const int64_t count = element_count(shape);
  Tensor result = blank();
  result.impl_->lay_out(shape, count, dtype);
  return result;
}

Tensor Tensor::meta(const Shape& shape, const Shape& strides, DType dtype) {
  Tensor result = blank();
  if (shape.size() != strides.size()) refuse_strides(shape, strides);
  result.impl_->set_sizes(shape, strides);
  result.impl_->data = nullptr;
  result.impl_->dtype = dtype;
  return std::move(result).settled(0);
}

Tensor Tensor::uninitialised(const Shape& shape, DType dtype) {
  const int64_t count = element_count(shape);
  const uint8_t size_class = size_class_of(count * item_size(dtype));
  Tensor result = blank(size_class);
  if (size_class == 0) result.impl_->storage = allocate_storage(count * item_size(dtype));
  result.impl_->lay_out(shape, count, dtype);
  return result;
}

Tensor Tensor::zeros(Shape shape, DType dtype) {
  Tensor result = uninitialised(shape, dtype);
  std::memset(result.data(), 0, static_cast<size_t>(result.bytes()));
  return result;
}

Tensor Tensor::full(Shape shape, const Scalar& value, DType dtype) {
  Tensor result = uninitialised(shape, dtype);
  result.fill(value);
  return result;
}

Tensor Tensor::of(Shape shape, const std::vector<double>& values, DType dtype) {
  return from_values(shape, values, DType::float64, dtype);
}

Tensor Tensor::of_integers(Shape shape, const std::vector<int64_t>& values, DType dtype) {
  return from_values(shape, values, DType::int64, dtype);
}

Tensor Tensor::iota(Shape shape) {
  Tensor result = uninitialised(shape, DType::int64);
  std::iota(result.data<int64_t>(), result.data<int64_t>() + result.numel(), int64_t{0});
  return result;
}

Tensor Tensor::borrow(void* data, std::shared_ptr<void> owner, Shape shape, Shape strides, DType dtype) {
  // An empty tensor may come without memory, which here would make it a meta tensor.
  if (element_count(shape) == 0) return uninitialised(shape, dtype);
  Tensor result = meta(shape, strides, dtype);
  result.impl_->storage = std::move(owner);
  result.impl_->data = static_cast<std::byte*>(data);
  return result;
}

int64_t Tensor::size(int64_t dim) const {
  const int wrapped = wrap_dim(dim, ndim());
  return ndim() == 0 ? 1 : shape()[wrapped];
}

Scalar Tensor::at(int64_t position) const { return load_element(element_at(*this, position), dtype()); }

void Tensor::set(int64_t position, const Scalar& value) const {
  store_element(element_at(*this, position), dtype(), value);
}

std::vector<double> Tensor::to_doubles() const { return to_values<double>(*this, DType::float64); }

std::vector<int64_t> Tensor::to_integers() const { return to_values<int64_t>(*this, DType::int64); }

Tensor Tensor::as_meta() const { return !defined() || is_meta() ? *this : meta(shape(), strides(), dtype()); }

Tensor Tensor::as_strided(Shape shape, Shape strides, int64_t offset) const {
  Tensor view = meta(shape, strides, dtype());
  view.impl_->storage = storage();
  view.impl_->data = !is_meta() && view.numel() > 0 ? data() + offset * item_size(dtype()) : data();
  return view;
}

Tensor Tensor::narrow(int64_t dim, int64_t start, int64_t length, int64_t step) const {
  if (ndim() == 0) refuse("a 0-d tensor cannot be sliced");
  const int d = wrap_dim(dim, ndim());
  const int64_t size = shape()[d];
  if (step < 1) refuse("step {} must be positive", step);
  if (start < 0 || length < 0 || start > size ||
      (length > 0 && (start == size || length - 1 > (size - 1 - start) / step))) {
    refuse("{} elements from index {} do not fit dim {} of size {}", length, start, dim, size);
  }
  if (length == size && step == 1) return *this;
  Tensor view = draft_view();
  view.impl_->shape[d] = length;
  if (length > 1) view.impl_->strides[d] *= step;
  return std::move(view).settled(start * strides()[d]);
}

Tensor Tensor::select(int64_t dim, int64_t index) const {
  if (ndim() == 0) refuse("a 0-d tensor cannot be indexed");
  const int d = wrap_dim(dim, ndim());
  const int64_t size = shape()[d];
  if (index < -size || index >= size) refuse("index {} is out of range for dim {} of size {}", index, dim, size);
  Tensor view = draft_view();
  view.impl_->shape.erase(view.shape().begin() + d);
  view.impl_->strides.erase(view.strides().begin() + d);
  return std::move(view).settled((index < 0 ? index + size : index) * strides()[d]);
}

Tensor Tensor::permute(const Shape& dims) const {
  if (dims.size() != shape().size()) refuse("dims {} must name all {} dims of the tensor", to_string(dims), ndim());
  Tensor view = draft_view();
  uint64_t seen = 0;
  for (size_t i = 0; i < dims.size(); ++i) {
    const int d = wrap_dim(dims[i], ndim());
    if (((seen >> d) & 1) != 0) refuse("dims {} name dim {} twice", to_string(dims), d);
    seen |= uint64_t{1} << d;
    view.impl_->shape[i] = shape()[d];
    view.impl_->strides[i] = strides()[d];
  }
  return std::move(view).settled(0);
}

Tensor Tensor::transpose(int64_t dim0, int64_t dim1) const {
  const int a = wrap_dim(dim0, ndim());
  const int b = wrap_dim(dim1, ndim());
  if (a == b) return *this;
  Tensor view = draft_view();
  std::swap(view.impl_->shape[a], view.impl_->shape[b]);
  std::swap(view.impl_->strides[a], view.impl_->strides[b]);
  return std::move(view).settled(0);
}

Tensor Tensor::unsqueeze(int64_t dim) const {
  const int d = wrap_dim(dim, ndim() + 1);
  Tensor view = draft_view();
  view.impl_->shape.insert(view.shape().begin() + d, 1);
  view.impl_->strides.insert(view.strides().begin() + d, d < ndim() ? shape()[d] * strides()[d] : 1);
  return std::move(view).settled(0);
}

Tensor Tensor::expand(const Shape& target) const {
  if (target == shape()) return *this;
  if (target.size() < shape().size()) refuse("shape {} does not expand to {}", to_string(shape()), to_string(target));
  const size_t added = target.size() - shape().size();
  Shape new_strides(target.size(), 0);
  for (size_t d = 0; d < shape().size(); ++d) {
    if (shape()[d] == target[added + d]) {
      new_strides[added + d] = strides()[d];
    } else if (shape()[d] != 1) {
      refuse("shape {} does not expand to {}", to_string(shape()), to_string(target));
    }
  }
  return as_strided(target, new_strides);
}

Tensor Tensor::reshape(Shape target) const {
  if (target == shape()) return *this;
  if (element_count(target) != numel()) {
    refuse("shape {} does not hold the {} elements of {}", to_string(target), numel(), to_string(shape()));
  }
  if (!is_contiguous()) {
    const std::optional<Shape> new_strides = view_strides(shape(), strides(), target);
    return new_strides ? as_strided(target, *new_strides) : clone().reshape(target);
  }
  Tensor view = meta(target, dtype());
  view.impl_->storage = storage();
  view.impl_->data = data();
  return view;
}

Tensor Tensor::contiguous() const { return is_contiguous() ? *this : clone(); }

Tensor Tensor::to(DType target) const { return target == dtype() ? *this : dense(target); }

Tensor Tensor::dense(DType target) const {
  if (target == dtype()) return contiguous();
  if (is_meta()) return meta(shape(), target);
  Tensor result = uninitialised(shape(), target);
  result.copy_from(*this);
  return result;
}

Tensor Tensor::clone() const {
  if (is_meta()) return meta(shape(), dtype());
  Tensor result = uninitialised(shape(), dtype());
  result.copy_from(*this);
  return result;
}

void Tensor::copy_from(const Tensor& source) const {
  if (is_meta()) return;
  if (source.is_meta()) refuse("a meta tensor has no values");
  const DType to = dtype();
  const DType from = source.dtype();
  if (is_contiguous() && source.is_contiguous() && shape() == source.shape()) {
    return convert_run(data(), to, item_size(to), source.data(), from, item_size(from), numel());
  }
  const Tensor operands[] = {*this, source};
  for_each_run(operands, [&](const Run& run) {
    convert_run(run.data[0], to, run.step[0], run.data[1], from, run.step[1], run.length);
  });
}

void Tensor::fill(const Scalar& value) const {
  if (is_meta()) return;
  alignas(8) std::byte element[16];
  store_element(element, dtype(), value);
  if (is_contiguous()) return convert_run(data(), dtype(), item_size(dtype()), element, dtype(), 0, numel());
  for_each_run({this, 1}, [&](const Run& run) {
    convert_run(run.data[0], dtype(), run.step[0], element, dtype(), 0, run.length);
  });
}

Tensor as_real(const Tensor& tensor) {
  if (!tensor.defined() || !is_complex(tensor.dtype())) return tensor;
  Shape shape = tensor.shape();
  Shape strides = tensor.strides();
  for (int64_t& stride : strides) stride *= 2;
  shape.push_back(2);
  strides.push_back(1);
  const DType dtype = real_dtype(tensor.dtype());
  if (tensor.is_meta()) return Tensor::meta(shape, strides, dtype);
  return Tensor::borrow(tensor.data(), tensor.storage(), shape, strides, dtype);
}

Tensor as_complex(const Tensor& parts) {
  if ((parts.dtype() != DType::float32 && parts.dtype() != DType::float64) || parts.ndim() == 0 ||
      parts.size(-1) != 2) {
    refuse("complex numbers are made of float32 or float64 with a last dim of 2, not of {}", describe(parts));
  }
  Shape shape(parts.shape().begin(), parts.shape().end() - 1);
  Shape strides(shape.size());
  bool in_pairs = parts.strides().back() == 1;
  for (size_t d = 0; d < shape.size(); ++d) {
    in_pairs = in_pairs && (shape[d] == 1 || parts.strides()[d] % 2 == 0);
    strides[d] = parts.strides()[d] / 2;
  }
  if (!in_pairs) return as_complex(parts.clone());
  const DType dtype = promote_types(parts.dtype(), DType::complex64);
  if (parts.is_meta()) return Tensor::meta(shape, strides, dtype);
  return Tensor::borrow(parts.data(), parts.storage(), shape, strides, dtype);
}

}  // namespace shardsim
