#include "python/binding/dlpack.hpp"

#include "tensor/error.hpp"

namespace shardsim::python {
namespace {

uint8_t type_code(DType dtype) {
  constexpr uint8_t kInt = 0, kUnsigned = 1, kFloat = 2, kBfloat = 4, kComplex = 5, kBool = 6, kE4m3fn = 10, kE5m2 = 12;
  if (is_complex(dtype)) return kComplex;
  if (is_float8(dtype)) return dtype == DType::float8_e4m3fn ? kE4m3fn : kE5m2;
  if (dtype == DType::boolean) return kBool;
  if (dtype == DType::uint8) return kUnsigned;
  if (dtype == DType::bfloat16) return kBfloat;
  return is_floating(dtype) ? kFloat : kInt;
}

DType dtype_of(const ManagedTensor& managed) {
  for (const DType dtype : kKnownDTypes) {
    const bool same = type_code(dtype) == managed.type_code && item_size(dtype) * 8 == managed.type_bits;
    if (same && managed.type_lanes == 1) return dtype;
  }
  reject("shardsim has no dtype with DLPack code {} and {} bits", managed.type_code, managed.type_bits);
}

struct Exported {
  Tensor tensor;
  ManagedTensor managed;
};

}  // namespace

ManagedTensor* export_copy(const Tensor& tensor) {
  if (tensor.is_meta()) reject("a tensor has only a shape and a dtype here, and no values");
  auto* exported = new Exported{tensor.clone(), {}};
  const Tensor& copy = exported->tensor;
  exported->managed = {.data = copy.data(),
                       .device_type = kCpuDevice,
                       .ndim = copy.ndim(),
                       .type_code = type_code(copy.dtype()),
                       .type_bits = static_cast<uint8_t>(item_size(copy.dtype()) * 8),
                       .type_lanes = 1,
                       .shape = copy.shape().data(),
                       .strides = copy.strides().data(),
                       .context = exported,
                       .deleter = [](ManagedTensor* self) { delete static_cast<Exported*>(self->context); }};
  return &exported->managed;
}

Tensor import_copy(const ManagedTensor& managed) {
  if (managed.device_type != kCpuDevice) reject("shardsim takes only tensors on the CPU");
  const Shape shape(managed.shape, managed.shape + managed.ndim);
  const Tensor copy = Tensor::empty(shape, dtype_of(managed));
  if (copy.numel() == 0) return copy;
  const Shape strides = managed.strides ? Shape(managed.strides, managed.strides + managed.ndim) : copy.strides();
  std::byte* first = static_cast<std::byte*>(managed.data) + managed.byte_offset;
  copy.copy_from(Tensor::borrow(first, nullptr, shape, strides, copy.dtype()));
  return copy;
}

}  // namespace shardsim::python
