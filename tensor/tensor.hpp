#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "tensor/dtype.hpp"
#include "tensor/scalar.hpp"
#include "tensor/shape.hpp"

namespace shardsim {

/// A cheap handle to a strided local tensor, or to its metadata alone (a meta tensor).
///
/// Only the code that allocated a tensor writes to it. Once handed on it is immutable, so views,
/// replicas and the judge share storage freely. Every method but those that read elements works on
/// meta tensors too, and gives meta tensors.
class Tensor {
 public:
  /// Undefined: stands for `None`.
  Tensor() = default;
  Tensor(const Tensor& other) : impl_(other.impl_) {
    if (impl_ != nullptr) impl_->handles.fetch_add(1, std::memory_order_relaxed);
  }
  Tensor(Tensor&& other) noexcept : impl_(std::exchange(other.impl_, nullptr)) {}
  Tensor& operator=(const Tensor& other) { return impl_ == other.impl_ ? *this : *this = Tensor(other); }
  Tensor& operator=(Tensor&& other) noexcept {
    Tensor taken(std::move(other));
    std::swap(impl_, taken.impl_);
    return *this;
  }
  ~Tensor() {
    if (impl_ != nullptr) release(impl_);
  }

  static Tensor meta(const Shape& shape, DType dtype);
  static Tensor meta(const Shape& shape, const Shape& strides, DType dtype);
  // The types that a released pointer to `meta` has. As templates they are never chosen for a call.
  template <class = void>
  static Tensor meta(Shape shape, DType dtype) {
    return meta(shape, dtype);
  }
  template <class = void>
  static Tensor meta(Shape shape, Shape strides, DType dtype) {
    return meta(shape, strides, dtype);
  }
  /// Contiguous and uninitialised.
  static Tensor empty(Shape shape, DType dtype) { return uninitialised(shape, dtype); }
  /// `empty` without a copy of the shape, for code that makes very many small tensors.
  static Tensor uninitialised(const Shape& shape, DType dtype);
  static Tensor zeros(Shape shape, DType dtype);
  static Tensor full(Shape shape, const Scalar& value, DType dtype);
  /// Row-major values, cast to `dtype`.
  static Tensor of(Shape shape, const std::vector<double>& values, DType dtype = DType::float32);
  static Tensor of_integers(Shape shape, const std::vector<int64_t>& values, DType dtype = DType::int64);
  /// 0, 1, 2, ... in row-major order, as int64.
  static Tensor iota(Shape shape);
  /// Memory that `owner` keeps alive.
  static Tensor borrow(void* data, std::shared_ptr<void> owner, Shape shape, Shape strides, DType dtype);

  bool defined() const { return impl_ != nullptr; }
  bool is_meta() const { return impl_->data == nullptr; }
  DType dtype() const { return impl_->dtype; }
  const Shape& shape() const { return impl_->shape; }
  const Shape& strides() const { return impl_->strides; }
  int ndim() const { return static_cast<int>(impl_->shape.size()); }
  /// Takes negative dims. A 0-d tensor has size 1.
  int64_t size(int64_t dim) const;
  int64_t numel() const { return impl_->numel; }
  int64_t bytes() const { return numel() * item_size(dtype()); }
  bool is_contiguous() const { return impl_->contiguous; }
  bool shares_storage(const Tensor& other) const { return impl_->storage && impl_->storage == other.impl_->storage; }
  /// Keeps the elements alive.
  const std::shared_ptr<void>& storage() const { return impl_->storage; }

  /// The first element. bool is one byte, 0 or 1.
  template <class T = std::byte>
  T* data() const {
    return reinterpret_cast<T*>(impl_->data);
  }
  /// The element at a row-major position. Slow: for messages and tests.
  Scalar at(int64_t position) const;
  void set(int64_t position, const Scalar& value) const;
  std::vector<double> to_doubles() const;
  std::vector<int64_t> to_integers() const;

  // Views. Dims may be negative; bad arguments are refused.
  Tensor as_meta() const;
  /// `offset` counts elements from this tensor's first one. Not checked against the storage.
  Tensor as_strided(Shape shape, Shape strides, int64_t offset = 0) const;
  Tensor narrow(int64_t dim, int64_t start, int64_t length, int64_t step = 1) const;
  Tensor select(int64_t dim, int64_t index) const;
  Tensor permute(const Shape& dims) const;
  Tensor transpose(int64_t dim0, int64_t dim1) const;
  Tensor unsqueeze(int64_t dim) const;
  Tensor expand(const Shape& shape) const;

  // A view or this tensor itself where that serves, else a contiguous copy.
  Tensor reshape(Shape shape) const;
  Tensor contiguous() const;
  Tensor to(DType dtype) const;
  /// Contiguous and of `dtype`: the form that most kernels read.
  Tensor dense(DType dtype) const;
  /// Always a contiguous copy.
  Tensor clone() const;

  /// Writes `source`, broadcast and cast as ATen does: integers wrap, floats round to nearest even.
  void copy_from(const Tensor& source) const;
  void fill(const Scalar& value) const;

 private:
  struct Impl {
    Shape shape;
    Shape strides;
    std::shared_ptr<void> storage;
    std::byte* data = nullptr;
    int64_t numel = 0;
    DType dtype = DType::float32;
    bool contiguous = true;
    /// Which of the small sizes its own storage has, from 1; 0 for any other storage.
    uint8_t size_class = 0;
    std::atomic<int> handles = 1;

    void set_sizes(const Shape& sizes, const Shape& steps);
    /// Row-major, from the start of the storage.
    void lay_out(const Shape& sizes, int64_t count, DType of_dtype);
  };
  class Spares;

  /// With the storage of that size class, or none. All else is for the caller to set.
  static Tensor blank(uint8_t size_class = 0);
  static void release(Impl* impl) noexcept;
  /// A view of the same storage, with this shape and these strides until `settled` is called.
  Tensor draft_view() const;
  /// Completes a draft whose shape and strides are final.
  Tensor settled(int64_t offset) &&;

  Impl* impl_ = nullptr;
};

using Tensors = std::vector<Tensor>;

/// `Tensors{tensor}` without the copy that braces make.
inline Tensors list_of_one(Tensor tensor) {
  Tensors list(1);
  list[0] = std::move(tensor);
  return list;
}

/// A complex tensor as a view with a last dim of 2, which holds the real and the imaginary part. Any other tensor,
/// or an undefined one, stays. Only so can complex elements be read: `at` and casts to a real dtype refuse them.
Tensor as_real(const Tensor& tensor);
/// The reverse, for float32 and float64: a view where the strides allow one, else a copy.
Tensor as_complex(const Tensor& parts);

/// Whether several elements share one place in memory, as after `expand`.
bool repeats_elements(const Tensor& tensor);
/// The same shape, dtype and bits, whatever the strides.
bool identical(const Tensor& a, const Tensor& b);
/// A hash of shape, dtype and bits, whatever the strides.
uint64_t digest(const Tensor& tensor);
/// `float32[2, 3]`
std::string describe(const Tensor& tensor);
/// Nested values, cut short after `limit` of them: `[[1, 2], [3, 4]]`.
std::string format_values(const Tensor& tensor, int64_t limit = 64);

}  // namespace shardsim
