#pragma once

#include <pybind11/pybind11.h>

#include "tensor/tensor.hpp"

namespace shardsim::python {

inline constexpr int32_t kCpuDevice = 1;

// Both directions share memory. What users' code sees is copied first: it could write to the engine's immutable
// tensors, and the engine, which frees tensors on any thread, would wait for the interpreter's lock to free theirs.

pybind11::object to_capsule(const Tensor& tensor);
/// It keeps the capsule, which stays its producer's. Rejects devices and dtypes that the engine lacks.
Tensor from_capsule(const pybind11::object& capsule);

}  // namespace shardsim::python
