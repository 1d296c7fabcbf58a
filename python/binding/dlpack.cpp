#include "python/binding/dlpack.hpp"

#include "python/binding/binding.hpp"
#include "tensor/error.hpp"

namespace shardsim::python {
namespace {

constexpr const char* kCapsuleName = "dltensor";

/// DLPack's `DLManagedTensor`. Its layout is a stable ABI; Debian's header for it predates `bool`.
struct ManagedTensor {
  void* data = nullptr;
  int32_t device_type = 0;
  int32_t device_id = 0;
  int32_t ndim = 0;
  uint8_t type_code = 0;
  uint8_t type_bits = 0;
  uint16_t type_lanes = 0;
  const int64_t* shape = nullptr;
  const int64_t* strides = nullptr;
  uint64_t byte_offset = 0;
  void* context = nullptr;
  void (*deleter)(ManagedTensor*) = nullptr;
};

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

py::object to_capsule(const Tensor& tensor) {
  if (tensor.is_meta()) reject("a tensor has only a shape and a dtype here, and no values");
  auto* exported = new Exported{tensor, {}};
  exported->managed = {.data = tensor.data(),
                       .device_type = kCpuDevice,
                       .ndim = tensor.ndim(),
                       .type_code = type_code(tensor.dtype()),
                       .type_bits = static_cast<uint8_t>(item_size(tensor.dtype()) * 8),
                       .type_lanes = 1,
                       .shape = tensor.shape().data(),
                       .strides = tensor.strides().data(),
                       .context = exported,
                       .deleter = [](ManagedTensor* self) { delete static_cast<Exported*>(self->context); }};
  const auto free_if_unused = [](PyObject* capsule) {
    if (PyCapsule_IsValid(capsule, kCapsuleName) == 0) return;
    auto* managed = static_cast<ManagedTensor*>(PyCapsule_GetPointer(capsule, kCapsuleName));
    managed->deleter(managed);
  };
  return py::reinterpret_steal<py::object>(PyCapsule_New(&exported->managed, kCapsuleName, free_if_unused));
}

Tensor from_capsule(const py::object& capsule) {
  const auto* managed = static_cast<const ManagedTensor*>(PyCapsule_GetPointer(capsule.ptr(), kCapsuleName));
  if (managed == nullptr) throw py::error_already_set();
  if (managed->device_type != kCpuDevice) reject("shardsim takes only tensors on the CPU");
  const Shape shape(managed->shape, managed->shape + managed->ndim);
  Shape strides =
      managed->strides ? Shape(managed->strides, managed->strides + managed->ndim) : contiguous_strides(shape);
  std::byte* first = static_cast<std::byte*>(managed->data) + managed->byte_offset;
  return Tensor::borrow(first, std::const_pointer_cast<py::object>(hold(capsule)), shape, strides, dtype_of(*managed));
}

}  // namespace shardsim::python
