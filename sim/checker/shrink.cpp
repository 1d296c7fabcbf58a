#include "sim/checker/shrink.hpp"

#include <algorithm>
#include <cmath>
#include <set>

namespace shardsim {
namespace {

constexpr int kTrialsForEachCase = 24;
constexpr int kMostCases = 200;
constexpr int kMostValueTrials = 600;
constexpr int64_t kMostElementsSimplified = 4096;

Value with_size_replaced(const Value& value, int64_t from, int64_t to) {
  if (value == Value(from)) return to;
  if (!value.is_list()) return value;
  Values items;
  for (const Value& item : value.items()) items.push_back(with_size_replaced(item, from, to));
  return Value::list(std::move(items));
}

/// The example with each dim of size `from` made `to`, and with it the bounds of indices and, if asked,
/// the arguments that name that size.
Example resized(Example example, int64_t from, int64_t to, bool arguments_too) {
  Tensors tensors = example.call.tensors();
  for (size_t slot = 0; slot < tensors.size(); ++slot) {
    Domain& domain = example.domains[slot];
    if (domain.values.defined()) continue;
    Shape shape = tensors[slot].shape();
    std::replace(shape.begin(), shape.end(), from, to);
    tensors[slot] = Tensor::meta(shape, tensors[slot].dtype());
    if (!domain.range || !is_integer(tensors[slot].dtype()) || domain.range->high != static_cast<double>(from))
      continue;
    if (domain.range->low == -domain.range->high) domain.range->low = static_cast<double>(-to);
    if (domain.range->low < static_cast<double>(to)) domain.range->high = static_cast<double>(to);
  }
  example.call = example.call.with_tensors(std::move(tensors));
  const std::vector<Parameter>& parameters = example.call.op().schema.arguments;
  for (int position = 0; arguments_too && position < std::ssize(parameters); ++position) {
    if (parameters[static_cast<size_t>(position)].type != Parameter::Type::integer) continue;
    example.call = example.call.with(position, with_size_replaced(example.call.value(position), from, to));
  }
  return example;
}

Case without_axis(Case tested, int axis) {
  std::vector<MeshAxis> axes = tested.mesh.axes();
  axes.erase(axes.begin() + axis);
  std::vector<int> sizes;
  for (const MeshAxis& kept : axes) sizes.push_back(kept.size);
  tested.mesh = Mesh::of(sizes);
  for (Placements& placements : tested.strategy.inputs) placements.erase(placements.begin() + axis);
  for (Placements& placements : tested.strategy.outputs) placements.erase(placements.begin() + axis);
  return tested;
}

class Shrinker {
 public:
  Shrinker(const Registry& registry, Refutation refutation, const Freedom& freedom, uint64_t key)
      : registry_(registry), best_(std::move(refutation)), freedom_(freedom), key_(key) {}

  Refutation run() {
    while ((freedom_.mesh && shrink_mesh()) || (freedom_.shapes && shrink_shapes()) ||
           (freedom_.arguments && reset_argument())) {
    }
    for (size_t slot = 0; slot < best_.inputs.size(); ++slot) simplify_whole(slot);
    for (size_t slot = 0; slot < best_.inputs.size(); ++slot) simplify_elements(slot);
    return std::move(best_);
  }

 private:
  bool adopt(Case smaller) {
    if (++cases_ > kMostCases) return false;
    try {
      const Tensors outputs = output_metas(registry_, smaller.example);
      const auto same_dims = [](const Tensor& a, const Tensor& b) {
        return a.defined() == b.defined() && (!a.defined() || a.ndim() == b.ndim());
      };
      if (!std::equal(outputs.begin(), outputs.end(), smaller.outputs.begin(), smaller.outputs.end(), same_dims)) {
        return false;
      }
      smaller.outputs = outputs;
      // Unequal or empty shards that were not there would suggest a cause which is not the true one.
      const ShardSizes before = shard_sizes(best_.tested);
      const ShardSizes after = shard_sizes(smaller);
      if ((after.unequal && !before.unequal) || (after.empty && !before.empty)) return false;
      if (freedom_.still_claimed && !freedom_.still_claimed(smaller)) return false;
    } catch (const Refusal&) {
      return false;
    }
    SearchResult found = search(registry_, smaller, key_, kTrialsForEachCase);
    if (!found.refutation || found.refutation->counterexample.kind != best_.counterexample.kind) return false;
    best_ = std::move(*found.refutation);
    return true;
  }

  bool shrink_mesh() {
    const Mesh mesh = best_.tested.mesh;
    for (int axis = 0; axis < mesh.ndim(); ++axis) {
      if (mesh.ndim() > 1 && adopt(without_axis(best_.tested, axis))) return true;
      for (int size = 2; size < mesh.size(axis); ++size) {
        std::vector<MeshAxis> axes = mesh.axes();
        axes[static_cast<size_t>(axis)].size = size;
        Case smaller = best_.tested;
        smaller.mesh = Mesh(std::move(axes));
        if (adopt(std::move(smaller))) return true;
      }
    }
    return false;
  }

  /// Equal sizes shrink together, since an op mostly needs them to stay equal.
  bool shrink_shapes() {
    const Example example = best_.tested.example;
    std::set<int64_t, std::greater<>> sizes;
    for (size_t slot = 0; slot < example.domains.size(); ++slot) {
      const Shape& shape = example.call.tensors()[slot].shape();
      if (!example.domains[slot].values.defined()) sizes.insert(shape.begin(), shape.end());
    }
    const int64_t ranks = best_.tested.mesh.size();
    for (const int64_t from : sizes) {
      for (const int64_t to : std::set<int64_t>{1, 2, 3, ranks, ranks + 1, 2 * ranks - 1, from / 2, from - 1}) {
        if (to < 1 || to >= from) continue;
        Case smaller = best_.tested;
        smaller.example = resized(example, from, to, false);
        if (adopt(smaller)) return true;
        smaller.example = resized(example, from, to, true);
        if (smaller.example.call.arguments() != example.call.arguments() && adopt(smaller)) return true;
      }
    }
    return false;
  }

  bool reset_argument() {
    const Call call = best_.tested.example.call;
    for (int position = 0; position < std::ssize(call.arguments()); ++position) {
      const std::optional<Value>& usual = call.op().schema.arguments[static_cast<size_t>(position)].default_value;
      if (!usual || *usual == call.value(position) || !call.slots(position).empty()) continue;
      Case plainer = best_.tested;
      plainer.example.call = call.with(position, *usual);
      if (adopt(std::move(plainer))) return true;
    }
    return false;
  }

  bool adopt_terms(size_t slot, Terms terms) {
    if (++value_trials_ > kMostValueTrials) return false;
    Inputs inputs = best_.inputs;
    inputs[slot] = std::move(terms);
    Trial trial(registry_, best_.tested, inputs);
    std::optional<Counterexample> found = trial.excuse().empty() ? trial.run() : std::nullopt;
    if (!found || found->kind != best_.counterexample.kind) return false;
    best_.inputs = std::move(inputs);
    best_.counterexample = std::move(*found);
    return true;
  }

  void simplify_whole(size_t slot) {
    const Tensor first = best_.inputs[slot][0];
    if (first.numel() > kMostElementsSimplified) return;
    for (const int value : {0, 1}) {
      if (adopt_terms(slot, Terms(best_.inputs[slot].size(), Tensor::full(first.shape(), value, first.dtype()))))
        return;
    }
  }

  void simplify_elements(size_t slot) {
    for (size_t term = 0; term < best_.inputs[slot].size(); ++term) {
      if (is_complex(best_.inputs[slot][term].dtype())) return;
      const int64_t count = best_.inputs[slot][term].numel();
      for (int64_t position = 0; position < count && count <= kMostElementsSimplified; ++position) {
        const double now = best_.inputs[slot][term].at(position).to_double();
        for (const double plainer : {0.0, 1.0, now < 0 ? -1.0 : 2.0, std::round(now), std::round(2 * now) / 2}) {
          if (plainer == now || value_trials_ > kMostValueTrials) break;
          Terms terms = best_.inputs[slot];
          terms[term] = terms[term].clone();
          terms[term].set(position, plainer);
          if (adopt_terms(slot, std::move(terms))) break;
        }
      }
    }
  }

  const Registry& registry_;
  Refutation best_;
  const Freedom& freedom_;
  uint64_t key_;
  int cases_ = 0;
  int value_trials_ = 0;
};

}  // namespace

Refutation shrink(const Registry& registry, Refutation refutation, const Freedom& freedom, uint64_t key) {
  return Shrinker(registry, std::move(refutation), freedom, key).run();
}

}  // namespace shardsim
