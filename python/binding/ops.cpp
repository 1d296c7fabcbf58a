// Tensors, argument values, and ops whose kernels and rules are Python callables.

#include "ops/builtin.hpp"
#include "propagator/checked_kernel.hpp"
#include "python/binding/binding.hpp"
#include "python/binding/dlpack.hpp"

namespace shardsim::python {
namespace {

using namespace pybind11::literals;
using Spelled = std::vector<std::vector<std::string>>;

/// A dtype or another `torch.` constant among a call's arguments.
struct Symbol {
  std::string name;
};

/// The module owns it.
py::handle refusal_type;

/// Takes an object with `__dlpack__`, or the capsule that it gives. The capsule stays its producer's.
Tensor from_dlpack(const py::object& source) {
  // PyTorch may only flag a tensor as negated or conjugated, which DLPack cannot tell.
  const py::object plain =
      py::hasattr(source, "resolve_neg") ? source.attr("resolve_conj")().attr("resolve_neg")() : source;
  return from_capsule(PyCapsule_CheckExact(plain.ptr()) ? plain : plain.attr("__dlpack__")()).clone();
}

DType dtype_named(const std::string& name) {
  const std::optional<DType> dtype = parse_dtype(name);
  if (!dtype) reject("shardsim has no dtype '{}'", name);
  return *dtype;
}

/// A name, or a dtype of NumPy or PyTorch.
DType to_dtype(const py::object& dtype) {
  return dtype_named(py::str(PyType_Check(dtype.ptr()) ? py::module_::import("numpy").attr("dtype")(dtype) : dtype));
}

/// `options` are those of the array API's `__dlpack__`.
py::object to_capsule_as_asked(const Tensor& tensor, const py::kwargs& options) {
  const py::object copy = options.attr("get")("copy");
  const py::object device = options.attr("get")("dl_device");
  if (!copy.is_none() && !py::bool_(copy))
    throw py::buffer_error("a shardsim tensor is immutable, so it leaves only as a copy");
  if (!device.is_none() && !device.equal(py::make_tuple(kCpuDevice, 0)))
    throw py::buffer_error("a shardsim tensor leaves only to the CPU");
  return to_capsule(tensor.clone());
}

Tensor meta_tensor(const Shape& shape, const py::object& dtype, const std::optional<Shape>& strides) {
  if (strides && strides->size() != shape.size()) reject("a tensor needs one stride for each dim");
  return Tensor::meta(shape, strides.value_or(contiguous_strides(shape)), to_dtype(dtype));
}

/// A tensor with values keeps them in every trial; the checker draws those of one without.
Value to_sampled_value(const py::handle& value, Sampler& sampler) {
  if (value.is_none()) return {};
  if (py::isinstance<py::bool_>(value)) return value.cast<bool>();
  if (py::isinstance<py::int_>(value)) return value.cast<int64_t>();
  if (py::isinstance<py::float_>(value)) return value.cast<double>();
  if (py::isinstance<py::str>(value)) return value.cast<std::string>();
  if (py::isinstance<Symbol>(value)) return dtype_named(value.cast<Symbol>().name);
  if (py::isinstance<Tensor>(value)) {
    const auto tensor = value.cast<Tensor>();
    return sampler.tensor(tensor.shape(), tensor.dtype(), tensor.is_meta() ? Domain() : Domain::exactly(tensor));
  }
  Values items;
  for (const py::handle item : value) items.push_back(to_sampled_value(item, sampler));
  return Value::list(std::move(items));
}

py::object arguments_of(const Call& call) { return from_value(Value::list(call.arguments()), call.tensors()); }

Spelled spell_each(const std::vector<Placements>& tensors) {
  Spelled spelled;
  for (const Placements& placements : tensors) spelled.push_back(spell(placements));
  return spelled;
}

/// A copy of a `LocalCall`, which Python may keep.
struct LocalStep {
  py::object arguments;
  Spelled inputs;
  Spelled outputs;
  int rank;
  Tensors pieces;

  static LocalStep of(const LocalCall& local) {
    std::vector<Placements> outputs;
    for (const TensorSpec& output : local.outputs) outputs.push_back(output.placements);
    return {arguments_of(local.global), spell_each(local.inputs), spell_each(outputs), local.rank,
            local.call.tensors()};
  }
};

std::vector<Placements> read_placements(const py::handle& tensors) {
  std::vector<Placements> read;
  for (const py::handle placements : tensors) read.push_back(to_placements(placements));
  return read;
}

void give_strategy(PythonRegistry& registry, OpBuilder& op, const Callback& rules, const Callback& strategy) {
  if (rules) {
    op.rules([&registry, rules](RuleSet& set) {
      registry.call_python([&] {
        for (const py::handle rule : (*rules)(arguments_of(set.call()))) set.add(parse_rule(rule.cast<std::string>()));
      });
    });
  }
  if (!strategy) return;
  op.strategies([&registry, strategy](const Query& query) {
    std::vector<Strategy> only;
    registry.call_python([&] {
      const py::tuple answer = (*strategy)(arguments_of(query.call), spell_each(query.placements));
      only.push_back({read_placements(answer[0]), read_placements(answer[1])});
    });
    return only;
  });
}

Kernel python_kernel(PythonRegistry& registry, const Callback& kernel) {
  return [&registry, kernel](const Call& call) {
    Tensors outputs;
    registry.call_python([&] { outputs = to_tensors((*kernel)(arguments_of(call), call.random_key())); });
    return outputs;
  };
}

/// `parts` holds callables and flags under the names of `OpBuilder`'s methods; `_engine.pyi` gives their types.
void define(PythonRegistry& registry, const std::string& schema, const py::kwargs& parts) {
  const auto part = [&](const char* name) { return hold(parts.attr("get")(name)); };
  const auto flag = [&](const char* name) { return parts.attr("get")(name, false).cast<bool>(); };
  OpBuilder op = registry.ops().define(schema, Replace::yes);
  op.shapes(python_kernel(registry, part("shapes"))).kernel(CheckedKernel{python_kernel(registry, part("kernel"))});
  give_strategy(registry, op, part("rules"), part("strategy"));
  if (const Callback step = part("local_step")) {
    op.local_step([&registry, step](const LocalCall& local) {
      Tensors outputs;
      registry.call_python([&] { outputs = to_tensors((*step)(LocalStep::of(local))); });
      return outputs;
    });
  }
  if (const Callback samples = part("samples")) {
    op.samples([&registry, samples](Sampler& sampler) {
      SampledArguments drawn;
      registry.call_python([&] {
        for (const auto& [name, value] : py::dict((*samples)(sampler.bits()))) {
          drawn.keywords.emplace_back(name.cast<std::string>(), to_sampled_value(value, sampler));
        }
      });
      return drawn;
    });
  }
  if (flag("random")) op.random();
  if (flag("data_dependent_shape")) op.data_dependent_shape();
  if (flag("numbers_as_tensors")) op.numbers_as_tensors();
}

void replace_strategy(PythonRegistry& registry, const std::string& name, const py::object& rules,
                      const py::object& strategy) {
  if (py::isinstance<py::list>(rules)) {
    Rules given;
    for (const py::handle rule : rules) given.push_back(parse_rule(rule.cast<std::string>()));
    return registry.ops().give_rules(name, std::move(given));
  }
  OpBuilder op = registry.ops().strategy_for({name}, Replace::yes);
  give_strategy(registry, op, hold(rules), hold(strategy));
}

/// The op's name, and for each argument its name and whether it is keyword-only and written.
py::tuple describe_schema(const std::string& text) {
  const Schema schema = parse_schema(text);
  py::list arguments;
  for (const Parameter& one : schema.arguments)
    arguments.append(py::make_tuple(one.name, one.keyword_only, one.written));
  return py::make_tuple(schema.qualified_name(), arguments);
}

std::string built_in_schema(const std::string& name) {
  const std::vector<const Op*> overloads = builtin_ops().overloads(name);
  const Op* op = builtin_ops().find(name);
  if (op == nullptr) reject("'{}' has several overloads; name one, such as {}", name, overloads[0]->name);
  return op->schema.text;
}

py::object built_in_traits(const std::string& name) {
  const Op* op = builtin_ops().find(name);
  if (op == nullptr) return py::none();
  return py::dict("is_view"_a = op->base_or_self().is_view, "random"_a = op->random);
}

}  // namespace

PythonRegistry::PythonRegistry() : ops_(&builtin_ops()) {}

void PythonRegistry::call_python(FunctionRef<void()> body) {
  const py::gil_scoped_acquire lock;
  try {
    if (!raised_) return body();
  } catch (const py::error_already_set& error) {
    if (error.matches(refusal_type)) throw Refusal(py::str(error.value()).cast<std::string>());
    raised_ = std::current_exception();
  } catch (const py::builtin_exception&) {
    raised_ = std::current_exception();
  }
  // A refusal, because the ranks of a run know how to stop together on one.
  refuse("a Python callback raised an exception");
}

void PythonRegistry::run_engine(FunctionRef<void()> work) {
  try {
    const py::gil_scoped_release unlocked;
    work();
  } catch (const Error&) {
    if (!raised_) throw;
  }
  if (raised_) std::rethrow_exception(std::exchange(raised_, nullptr));
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

Callback hold(const py::object& callable) {
  if (callable.is_none()) return nullptr;
  return {new py::object(callable), [](const py::object* held) {
            const py::gil_scoped_acquire lock;
            delete held;
          }};
}

Tensors to_tensors(const py::handle& list) {
  Tensors tensors;
  for (const py::handle item : list) tensors.push_back(item.is_none() ? Tensor() : item.cast<Tensor>());
  return tensors;
}

Placements to_placements(const py::handle& spelled) {
  return parse_placements(py::str(", ").attr("join")(spelled).cast<std::string>());
}

std::vector<std::string> spell(const Placements& placements) {
  std::vector<std::string> spelled;
  for (const Placement& placement : placements) spelled.push_back(to_string(placement));
  return spelled;
}

py::object from_value(const Value& value, const Tensors& tensors) {
  switch (value.kind()) {
    case Value::Kind::none:
      return py::none();
    case Value::Kind::number:
      if (value.number().dtype() == DType::boolean) return py::bool_(value.number().to_bool());
      if (value.number().is_floating()) return py::float_(value.number().to_double());
      return py::int_(value.number().to_int());
    case Value::Kind::string:
      return py::str(value.string());
    case Value::Kind::dtype:
    case Value::Kind::constant:
      return py::cast(Symbol{to_string(value).substr(std::string_view("torch.").size())});
    case Value::Kind::tensor:
      return py::cast(tensors[static_cast<size_t>(value.tensor().id)]);
    case Value::Kind::list:
      break;
  }
  py::list items;
  for (const Value& item : value.items()) items.append(from_value(item, tensors));
  return items;
}

void bind_ops(py::module_& module) {
  const py::handle error = py::register_exception<Error>(module, "Error");
  refusal_type = py::register_exception<Refusal>(module, "Refusal", error);
  py::register_exception<InvalidInput>(module, "InvalidInput", py::make_tuple(error, py::handle(PyExc_ValueError)));

  py::class_<Symbol>(module, "Symbol").def(py::init<std::string>()).def_readonly("name", &Symbol::name);

  py::class_<Tensor>(module, "Tensor", "An immutable tensor, or its shape and dtype alone.")
      .def(py::init(&meta_tensor), "shape"_a, "dtype"_a = "float32", "strides"_a = py::none())
      .def_static("from_dlpack", &from_dlpack)
      .def_property_readonly("shape", [](const Tensor& tensor) { return py::tuple(py::cast(tensor.shape())); })
      .def_property_readonly("strides", [](const Tensor& tensor) { return py::tuple(py::cast(tensor.strides())); })
      .def_property_readonly("ndim", &Tensor::ndim)
      .def_property_readonly("dtype", [](const Tensor& tensor) { return std::string(to_string(tensor.dtype())); })
      .def("to", [](const Tensor& tensor, const py::object& dtype) { return tensor.to(to_dtype(dtype)); })
      .def("__dlpack__", &to_capsule_as_asked)
      .def("__dlpack_device__", [](const Tensor&) { return py::make_tuple(kCpuDevice, 0); })
      .def("__repr__", [](const Tensor& tensor) { return describe(tensor); });

  py::class_<LocalStep>(module, "LocalStep")
      .def_readonly("arguments", &LocalStep::arguments)
      .def_readonly("inputs", &LocalStep::inputs)
      .def_readonly("outputs", &LocalStep::outputs)
      .def_readonly("rank", &LocalStep::rank)
      .def_readonly("pieces", &LocalStep::pieces);

  py::class_<PythonRegistry>(module, "Registry")
      .def(py::init<>())
      .def("define", &define)
      .def("replace_strategy", &replace_strategy, "name"_a, "rules"_a = py::none(), "strategy"_a = py::none());

  module.def("describe_schema", &describe_schema);
  module.def("built_in_schema", &built_in_schema);
  module.def("built_in_traits", &built_in_traits);
}

}  // namespace shardsim::python
