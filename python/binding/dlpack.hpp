#pragma once

#include "tensor/tensor.hpp"

namespace shardsim::python {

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

inline constexpr int32_t kCpuDevice = 1;

// Both directions copy. So Python cannot write to the engine's immutable tensors, and the engine, which
// frees tensors on any thread, never holds memory that only the interpreter may free.

/// The receiver calls `deleter`.
ManagedTensor* export_copy(const Tensor& tensor);
/// Rejects devices and dtypes that the engine lacks.
Tensor import_copy(const ManagedTensor& managed);

}  // namespace shardsim::python
