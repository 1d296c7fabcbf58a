// The parts of the engine that an audit of PyTorch's rules is built from.

#include "ops/builtin.hpp"
#include "python/binding/binding.hpp"
#include "sim/checker/check.hpp"
#include "sim/checker/inputs.hpp"
#include "sim/checker/samples.hpp"
#include "sim/report/files.hpp"
#include "sim/runtime/split.hpp"

namespace shardsim::python {
namespace {

/// `None`, a range, or a tensor of exact values.
Domain to_domain(const py::handle& domain) {
  if (domain.is_none()) return {};
  if (py::isinstance<Tensor>(domain)) return Domain::exactly(domain.cast<Tensor>());
  const auto [low, high] = domain.cast<std::pair<double, double>>();
  return Domain::between(low, high);
}

/// Checks a rule of an op whose only argument is the list `tensors`, with its local step and these shapes.
/// Gives the verdict, why inputs were passed over, and the counterexample's inputs.
py::tuple check_rule(PythonRegistry& registry, const std::string& name, const Tensors& tensors, const py::list& domains,
                     const std::string& rule, const std::vector<int>& mesh, int trials, uint64_t seed, bool shrink,
                     bool any_magnitude) {
  Values slots;
  for (int slot = 0; slot < std::ssize(tensors); ++slot) slots.emplace_back(TensorRef{slot});
  Example example{Call(*registry.ops().overloads(name)[0], {Value::list(std::move(slots))}, tensors)};
  for (const py::handle domain : domains) example.domains.push_back(to_domain(domain));
  const CheckOptions options{.seed = seed,
                             .meshes = {Mesh::of(mesh)},
                             .trials = trials,
                             .shrink = shrink,
                             .shrink_shapes = false,
                             .local_steps = true,
                             .any_magnitude = any_magnitude};

  RuleReport report;
  registry.run_engine([&] { report = check_rules(registry.ops(), {example}, {parse_rule(rule)}, options)[0]; });
  py::list inputs;
  if (report.counterexample) {
    for (const HeldTensor& input : report.counterexample->inputs) {
      inputs.append(py::make_tuple(spell(input.placements), input.value, input.pieces));
    }
  }
  return py::make_tuple(std::string(to_string(report.verdict)), report.passed_over, inputs);
}

/// Each rank's piece of `whole`. Pending pieces are drawn adversarially.
Tensors split(const Tensor& whole, const std::vector<int>& sizes, const py::handle& lying, uint64_t seed) {
  const Mesh mesh = Mesh::of(sizes);
  const Placements placements = checked_placements(to_placements(lying), whole, mesh);
  const Bounds bounds{lowest_value(whole.dtype()), highest_value(whole.dtype())};
  return deal_pieces(draw_terms(whole, mesh, placements, bounds, seed), mesh, placements);
}

std::vector<Shape> local_shapes(const Shape& shape, const std::vector<int>& sizes, const py::handle& lying) {
  const Mesh mesh = Mesh::of(sizes);
  Placements cuts = to_placements(lying);
  for (Placement& placement : cuts) placement = placement.is_shard() ? placement : Placement::replicate();
  cuts = checked_placements(std::move(cuts), Tensor::meta(shape, DType::float32), mesh);
  std::vector<Shape> shapes;
  for (int rank = 0; rank < mesh.size(); ++rank) shapes.push_back(local_shape(shape, mesh, cuts, rank));
  return shapes;
}

/// Placements in any spelling, as they are on this tensor. Refuses those that do not fit it.
std::vector<std::string> fit_placements(const std::string& text, const Tensor& tensor, const std::vector<int>& sizes) {
  return spell(checked_placements(parse_placements(text), tensor, Mesh::of(sizes)));
}

/// The arguments of sampled calls of a built-in op, with values; none for an op that is not built in.
py::list sample_calls(const std::string& name, int count, uint64_t seed) {
  py::list calls;
  const Op* op = builtin_ops().find(name);
  if (op == nullptr) return calls;
  for (const Example& example : draw_examples(builtin_ops(), *op, seed, count)) {
    Tensors values;
    for (const Tensor& meta : example.call.tensors()) {
      const Layout whole = layout_of(meta.shape(), Mesh(), replicated(Mesh()), 0);
      values.push_back(generate_piece(meta, example.domains[values.size()], mix(seed, values.size()), whole));
    }
    calls.append(from_value(Value::list(example.call.arguments()), values));
  }
  return calls;
}

}  // namespace

void bind_audit(py::module_& module) {
  module.def("check_rule", &check_rule);
  module.def("split", &split);
  module.def("local_shapes", &local_shapes);
  module.def("fit_placements", &fit_placements);
  module.def("sample_calls", &sample_calls);
  module.def("write_file", &write_file_atomically);
  module.def("check_writable", &check_writable);
}

}  // namespace shardsim::python
