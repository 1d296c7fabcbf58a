#include "sim/plan/work.hpp"

#include <algorithm>

#include "tensor/layout.hpp"

namespace shardsim::planning {
namespace {

double elements(const Tensor& tensor) { return tensor.defined() ? static_cast<double>(tensor.numel()) : 0; }

double size_of(const Tensor& tensor, int dim) {
  return tensor.ndim() < std::max(-dim, dim + 1) ? 1 : static_cast<double>(std::max<int64_t>(tensor.size(dim), 1));
}

double whole_work(const Op& op, const Tensors& inputs, const Decision& decision) {
  const std::string& name = op.schema.name;
  const auto is_one_of = [&](std::initializer_list<std::string_view> names) {
    return op.schema.space == "aten" && std::find(names.begin(), names.end(), name) != names.end();
  };
  const double result = decision.outputs.empty() ? 0 : elements(decision.outputs.front().meta);
  if (is_one_of({"mm", "bmm", "matmul", "linear", "mv", "dot", "_scaled_mm"}))
    return 2 * result * size_of(inputs[0], -1);
  if (is_one_of({"addmm", "baddbmm", "addmv"})) return 2 * result * size_of(inputs[1], -1);
  if (is_one_of({"convolution", "conv1d", "conv2d", "conv3d"}))
    return 2 * result * elements(inputs[1]) / size_of(inputs[1], 0);
  if (is_one_of({"convolution_backward"})) return 4 * elements(inputs[0]) * elements(inputs[2]) / size_of(inputs[2], 0);
  if (op.schema.space == "aten" && name.find("scaled_dot_product") != std::string::npos) {
    // Two products forward; backward has four, and makes the scores again.
    if (name.ends_with("backward")) return 10 * elements(inputs[1]) * size_of(inputs[2], -2);
    return 4 * elements(inputs[0]) * size_of(inputs[1], -2);
  }
  double largest = 0;
  for (const Tensor& input : inputs) largest = std::max(largest, elements(input));
  for (const TensorSpec& output : decision.outputs) largest = std::max(largest, elements(output.meta));
  return largest;
}

/// Each axis that cuts some tensor divides the work, as evenly as the most uneven tensor allows.
double busiest_share(const Tensors& inputs, const Decision& decision, const Mesh& mesh) {
  std::vector<bool> is_cut(static_cast<size_t>(mesh.ndim()));
  double imbalance = 1;
  const auto look_at = [&](const Tensor& tensor, const Placements& placements) {
    if (elements(tensor) == 0) return;
    double parts = 1;
    for (size_t axis = 0; axis < placements.size(); ++axis) {
      if (!placements[axis].is_shard()) continue;
      is_cut[axis] = true;
      parts *= mesh.size(static_cast<int>(axis));
    }
    const auto held = static_cast<double>(element_count(local_shape(tensor.shape(), mesh, placements, 0)));
    imbalance = std::max(imbalance, held * parts / elements(tensor));
  };
  for (size_t slot = 0; slot < inputs.size(); ++slot) look_at(inputs[slot], decision.inputs[slot]);
  for (const TensorSpec& output : decision.outputs) look_at(output.meta, output.placements);
  double share = imbalance;
  for (size_t axis = 0; axis < is_cut.size(); ++axis) share /= is_cut[axis] ? mesh.size(static_cast<int>(axis)) : 1;
  return share;
}

}  // namespace

double work_of(const Op& op, const Tensors& inputs, const Decision& decision, const Mesh& mesh) {
  const std::vector<Parameter>& results = op.schema.results;
  if (!results.empty() && !results.front().alias.empty() && !results.front().written) return 0;
  return whole_work(op, inputs, decision) * busiest_share(inputs, decision, mesh);
}

}  // namespace shardsim::planning
