#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <exception>
#include <memory>
#include <optional>

#include "propagator/registry.hpp"
#include "tensor/function_ref.hpp"

namespace shardsim::python {

namespace py = pybind11;

/// A Python callable that the engine may copy, call and drop on any thread.
using Callback = std::shared_ptr<const py::object>;

/// The built-in ops, and those defined from Python.
class PythonRegistry {
 public:
  PythonRegistry();

  Registry& ops() { return ops_; }

  /// Runs `body` with the interpreter's lock held. Python's `Refusal` becomes the engine's. Any other
  /// exception makes this and every later callback fail, and is kept for `run_engine`.
  void call_python(FunctionRef<void()> body);
  /// Runs `work` without the interpreter's lock, then raises what a callback raised meanwhile.
  void run_engine(FunctionRef<void()> work);

 private:
  Registry ops_;
  /// Guarded by the interpreter's lock.
  std::exception_ptr raised_;
};

/// Null for `None`.
Callback hold(const py::object& callable);

/// `None` stands for an undefined tensor.
Tensors to_tensors(const py::handle& list);
/// Placements cross as a list of strings, one for each mesh axis.
Placements to_placements(const py::handle& spelled);
std::vector<std::string> spell(const Placements& placements);
/// The tensor that `value` names by slot i is `tensors[i]`.
py::object from_value(const Value& value, const Tensors& tensors);

/// `Tensor`, `Symbol`, `Registry` and the exceptions.
void bind_ops(py::module_& module);
void bind_audit(py::module_& module);
/// `run_command` and `Report`.
void bind_commands(py::module_& module);
/// `host_ranks` and `Link`.
void bind_ranks(py::module_& module);
void bind_values(py::module_& module);

}  // namespace shardsim::python
