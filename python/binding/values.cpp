// What `verify` compares values with: the layout search, and the step judge.

#include <cmath>

#include "python/binding/binding.hpp"
#include "python/binding/dlpack.hpp"
#include "sim/layout/causes.hpp"
#include "sim/verify/step_judge.hpp"
#include "tensor/error.hpp"

namespace shardsim::python {
namespace {

using namespace pybind11::literals;

/// Hand-written reductions may add in another order on each rank. Gives whether it made any replicas equal.
bool even_out_rounding(const TensorSpec& spec, Tensors& pieces) {
  const DType dtype = spec.meta.dtype();
  const double rounding = unit_roundoff(dtype) * (is_half(dtype) ? 2 : 64);
  bool evened = false;
  for (int rank = 1; is_floating(dtype) && rank < std::ssize(pieces); ++rank) {
    const Tensor first = pieces[first_replica(spec, rank)];
    if (first.shape() != pieces[rank].shape() || identical(first, pieces[rank])) continue;
    double squares = 0;
    for (const double value : first.to_doubles()) squares += std::isfinite(value) ? value * value : 0;
    const Wanted wanted(first, {rounding, rounding * std::sqrt(squares / static_cast<double>(first.numel()))});
    if (!misfits(wanted, {pieces[rank]}, {PieceSite::all_of(first.shape())}).pieces.empty()) continue;
    pieces[rank] = first;
    evened = true;
  }
  return evened;
}

struct PythonSharded {
  PythonSharded(const Shape& shape, const std::vector<int>& sizes, const py::handle& placements,
                const Tensors& pieces) {
    const Mesh mesh = Mesh::of(sizes);
    if (std::ssize(pieces) != mesh.size()) reject("a mesh of {} has no {} pieces", to_string(mesh), pieces.size());
    const Tensor meta = Tensor::meta(shape, pieces[0].dtype());
    sharded = {{meta, mesh, checked_placements(to_placements(placements), meta, mesh)}, pieces};
    evened = even_out_rounding(sharded.spec, sharded.pieces);
  }

  Assembled read() const { return assemble(sharded.spec, sharded.pieces); }

  Sharded sharded;
  bool evened = false;
};

/// The kind, the positions in the mesh to blame, and the message.
using Spoken = std::optional<std::tuple<std::string, std::vector<int>, std::string>>;

Spoken speak(const std::optional<Failure>& failure) {
  if (!failure) return std::nullopt;
  return std::tuple(std::string(to_string(failure->kind)), failure->ranks, failure->message);
}

/// Inputs are whole tensors, or sharded ones that passed their check. A result that is not to be judged is `None`.
std::pair<Spoken, std::string> judge_call(const py::list& inputs, const py::object& run, const py::list& results) {
  WholeCall call{.rounds_unseen = true};
  for (const py::handle input : inputs) {
    call.inputs.push_back(py::isinstance<Tensor>(input) ? Assembled{input.cast<Tensor>()}
                                                        : input.cast<const PythonSharded&>().read());
  }
  call.run = [&](const Tensors& tensors, bool in_float64) {
    const py::object outputs = run(tensors, in_float64);
    if (py::isinstance<py::str>(outputs)) refuse("{}", outputs.cast<std::string>());
    return to_tensors(outputs);
  };
  std::vector<Sharded> sharded;
  for (const py::handle result : results)
    sharded.push_back(result.is_none() ? Sharded() : result.cast<const PythonSharded&>().sharded);
  const StepVerdict verdict = judge_step(call, sharded);
  return {speak(verdict.failure), verdict.unchecked};
}

void bind_judge(py::module_& module) {
  py::class_<PythonSharded>(module, "Sharded")
      .def(py::init<Shape, std::vector<int>, py::handle, Tensors>())
      .def_readonly("evened", &PythonSharded::evened)
      .def("check",
           [](const PythonSharded& self) { return speak(check_pieces(self.sharded.spec, self.sharded.pieces)); })
      .def("whole", [](const PythonSharded& self) { return self.read().value; });
  module.def("judge_call", &judge_call);
  module.def("judge_move", [](const PythonSharded& source, const PythonSharded& moved) {
    return speak(judge_move(source.read(), moved.sharded).failure);
  });
}

void bind_layout(py::module_& module) {
  py::class_<PieceSite>(module, "Site")
      .def(py::init([](const Shape& view, const std::vector<Shape>& indices) {
        if (view.size() != indices.size()) reject("a site needs one list of indices for each dim");
        for (size_t dim = 0; dim < view.size(); ++dim) {
          for (const int64_t index : indices[dim]) {
            if (index < kPadding || index >= view[dim]) reject("{} is no index of {}", index, to_string(view));
          }
        }
        return PieceSite{view, indices};
      }))
      .def_static("all_of", &PieceSite::all_of)
      .def("is_for",
           [](const PieceSite& site, const Tensor& piece, const Shape& whole) {
             return site.numel() == piece.numel() && element_count(site.view) == element_count(whole);
           })
      .def_readonly("view", &PieceSite::view)
      .def_readonly("indices", &PieceSite::indices);

  py::class_<Wanted>(module, "Wanted")
      .def(py::init([](const Tensor& whole, double relative, double absolute, const std::optional<Tensor>& allowance,
                       double root_mean_square) {
        return Wanted(whole, {relative, absolute, allowance.value_or(Tensor()), root_mean_square});
      }))
      .def("locate", &locate_pieces, "pieces"_a, "any_order"_a)
      .def("locate_sums",
           [](const Wanted& wanted, const Tensors& pieces, const std::vector<Grouping>& groupings) -> py::object {
             const std::optional<Summed> summed = locate_sums(wanted, pieces, groupings);
             if (!summed) return py::none();
             return py::make_tuple(summed->sites, summed->grouping, summed->averaged);
           })
      .def("misfits",
           [](const Wanted& wanted, const Tensors& pieces, const Sites& sites) {
             const Misfits found = misfits(wanted, pieces, sites);
             return py::make_tuple(found.pieces, found.position, found.got);
           })
      .def("diagnose", [](const Wanted& wanted, const Tensors& pieces, const Sites& sites,
                          const std::vector<std::vector<int>>& holders, const Tensors& earlier) {
        const Diagnosis found = diagnose(wanted, {pieces, sites, holders}, earlier);
        return py::make_tuple(std::string(to_string(found.cause)), found.text, found.ranks, found.factor);
      });
  module.def("covers", &covers);
  module.def("overlay", &overlay);
  module.def("describe_sites", &describe_sites);
}

}  // namespace

void bind_values(py::module_& module) {
  bind_judge(module);
  bind_layout(module);
  module.def("from_capsule", &from_capsule);
  module.def("to_capsule", &to_capsule);
  module.def("digest", &digest);
  module.def("describe_ranks", &describe_ranks);
}

}  // namespace shardsim::python
