// What leads up to a trial: completing an example, drawing its inputs, and drawing on until one refutes the claim.

#include <algorithm>
#include <set>
#include <utility>

#include "propagator/evaluate.hpp"
#include "propagator/tracer.hpp"
#include "sim/checker/trial.hpp"

namespace shardsim {
namespace {

constexpr int64_t kMostElements = int64_t{1} << 24;
constexpr uint64_t kRandomKey = 0x5eed;
/// The share of trials whose values may lie far from one.
constexpr double kFarShare = 0.3;

std::vector<std::string> argument_names(const Call& call) {
  std::vector<std::string> names;
  for (size_t position = 0; position < call.arguments().size(); ++position) {
    const Parameter& parameter = call.op().schema.arguments[position];
    const size_t count = call.slots(static_cast<int>(position)).size();
    for (size_t item = 0; item < count; ++item) {
      names.push_back(parameter.list ? fmt::format("{}_{}", parameter.name, item) : parameter.name);
    }
  }
  return names;
}

int64_t elements_of(const Tensors& tensors) {
  int64_t total = 0;
  for (const Tensor& tensor : tensors) total += tensor.defined() ? std::min(tensor.numel(), kMostElements + 1) : 0;
  return total;
}

/// An axis cuts a result only if it cuts an input too, whatever the claim says.
int64_t elements_on_all_ranks(const Case& tested) {
  const Mesh& mesh = tested.mesh;
  const std::vector<Placements>& inputs = tested.strategy.inputs;
  int64_t total = mesh.size();
  const auto include = [&](const Tensors& tensors, const std::vector<Placements>& lists) {
    auto placements = lists.begin();
    for (const Tensor& tensor : tensors) {
      if (!tensor.defined()) continue;
      int64_t elements = std::min(tensor.numel(), kMostElements + 1);
      for (int axis = 0; axis < mesh.ndim(); ++axis) {
        const auto cuts = [&](const Placements& list) { return list[static_cast<size_t>(axis)].is_shard(); };
        const bool is_cut =
            placements != lists.end() && cuts(*placements) && std::any_of(inputs.begin(), inputs.end(), cuts);
        if (!is_cut) elements *= mesh.size(axis);
      }
      total += elements;
      if (placements != lists.end()) ++placements;
    }
  };
  include(tested.example.call.tensors(), inputs);
  include(tested.outputs, tested.strategy.outputs);
  return total;
}

void check_size(int64_t elements) {
  if (elements <= kMostElements) return;
  throw LimitExceeded(
      fmt::format("a checked call may hold {} elements over all ranks; use smaller shapes or meshes", kMostElements));
}

Tensors draw_wholes(const Case& tested, uint64_t key) {
  const bool far = tested.constants && unit_interval(mix(key, kRandomKey)) < kFarShare;
  return far ? draw_far_values(tested.example, tested.outputs, *tested.constants, key)
             : draw_values(tested.example, tested.outputs, key);
}

/// Terms that `cancel` make each pending input zero throughout, which chance alone would not do for a large one.
Inputs split_into_terms(const Case& tested, const Tensors& values, uint64_t key, bool cancel = false) {
  const Example& example = tested.example;
  Inputs inputs(values.size());
  for (size_t slot = 0; slot < values.size(); ++slot) {
    const Placements& placements = tested.strategy.inputs[slot];
    if (!has_partial(placements)) {
      inputs[slot].push_back(values[slot]);
      continue;
    }
    const Tensor zeros = cancel ? Tensor::zeros(values[slot].shape(), values[slot].dtype()) : Tensor();
    inputs[slot] =
        draw_terms(cancel && in_domain(zeros, example.domains[slot]) ? zeros : values[slot], tested.mesh, placements,
                   bounds_of(example, slot, tested.outputs), mix(~key, hash_text(example.names[slot])));
  }
  return inputs;
}

}  // namespace

Example completed(Example example) {
  const size_t slots = example.call.tensors().size();
  check_size(elements_of(example.call.tensors()));
  example.call = example.call.as_meta().with_random_key(kRandomKey);
  example.domains.resize(slots);
  if (example.names.size() != slots) example.names = argument_names(example.call);
  return example;
}

Tensors output_metas(const Registry& registry, const Example& example) {
  try {
    return infer_outputs(registry, example.call);
  } catch (const DataDependent&) {
    Tensors outputs = evaluate(registry, example.call.with_tensors(draw_values(example, {}, 0)));
    for (Tensor& output : outputs) {
      if (output.defined()) output = output.as_meta();
    }
    return outputs;
  }
}

Example runnable(const Registry& registry, const Example& example) {
  Example complete = completed(example);
  try {
    output_metas(registry, complete);
  } catch (const Refusal& refusal) {
    reject("the call cannot run: {}", refusal.what());
  }
  return complete;
}

Inputs draw_inputs(const Case& tested, uint64_t key) { return split_into_terms(tested, draw_wholes(tested, key), key); }

SearchResult search(const Registry& registry, const Case& tested, uint64_t key, int trials) {
  return search_sharing(registry, tested, key, trials, nullptr);
}

SearchResult search_sharing(const Registry& registry, const Case& tested, uint64_t key, int trials,
                            SharedDraws* shared) {
  constexpr int64_t kFewestTrials = 8;
  constexpr int kDrawsForEachTrial = 4;
  constexpr int kSpareDraws = 16;
  constexpr int kDrawsThatCancel[] = {3, 6};
  // A rank's call costs about as much as this many elements.
  constexpr int64_t kCallCost = 64;
  // Larger draws are not kept.
  constexpr int64_t kMostShared = 1 << 16;
  const int64_t elements = elements_on_all_ranks(tested);
  check_size(elements);
  const int64_t affordable = kMostElements / 4 / (elements + kCallCost * tested.mesh.size());
  const int64_t wanted = std::min<int64_t>(trials, std::max(kFewestTrials, affordable));

  SearchResult result;
  for (int draw = 0; result.judged < wanted && draw < wanted * kDrawsForEachTrial + kSpareDraws; ++draw) {
    const auto index = static_cast<size_t>(draw);
    const bool is_shared = shared != nullptr && elements <= kMostShared;
    if (is_shared && index == shared->drawn.size())
      shared->drawn.push_back({draw_wholes(tested, mix(shared->key, index))});
    Draw own{is_shared ? Tensors() : draw_wholes(tested, mix(key, index))};
    Draw& drawn = is_shared ? shared->drawn[index] : own;
    const bool cancels = tested.constants && std::ranges::count(kDrawsThatCancel, draw) > 0;
    Inputs inputs = split_into_terms(tested, drawn.values, mix(key, index), cancels);
    Trial trial(registry, tested, inputs, is_shared ? &drawn : nullptr);
    std::optional<Counterexample> found = trial.excuse().empty() ? trial.run() : std::nullopt;
    if (!trial.excuse().empty()) {
      result.excuse = trial.excuse();
      continue;
    }
    ++result.judged;
    if (found) {
      result.refutation = Refutation{tested, std::move(inputs), std::move(*found)};
      break;
    }
  }
  return result;
}

std::vector<int> sizes_that_do_not_divide(const Example& example) {
  // 2, 3, 4 and 2x3 all divide its multiples.
  constexpr int64_t kCommonMultiple = 12;
  constexpr int kLargest = 64;
  const Tensors& tensors = example.call.tensors();
  // The results may be as large again.
  const int64_t most_ranks = std::min<int64_t>(kLargest, kMostElements / (4 * elements_of(tensors) + 1));
  std::set<int> found;
  for (const Tensor& tensor : tensors) {
    for (const int64_t size : tensor.shape()) {
      if (size == 0 || size % kCommonMultiple != 0) continue;
      // The first may leave a rank empty, which a rule can exclude.
      bool first = true;
      for (int ranks = 5; ranks <= most_ranks; ++ranks) {
        if (size % ranks == 0) continue;
        const bool fills_all = chunk(size, ranks, ranks - 1).length > 0;
        if (std::exchange(first, false) || fills_all) found.insert(ranks);
        if (fills_all) break;
      }
    }
  }
  return {found.begin(), found.end()};
}

ShardSizes shard_sizes(const Case& tested) {
  ShardSizes sizes;
  const auto include = [&](const Tensors& tensors, const std::vector<Placements>& lists) {
    auto placements = lists.begin();
    for (const Tensor& tensor : tensors) {
      if (!tensor.defined() || placements == lists.end()) continue;
      for (const Placement& placement : *placements) {
        if (!placement.is_shard() || placement.dim < 0 || placement.dim >= tensor.ndim()) continue;
        const SizeBounds bounds =
            local_size_bounds(tensor.size(placement.dim), placement.dim, tested.mesh, *placements);
        sizes.unequal = sizes.unequal || bounds.smallest != bounds.largest;
        sizes.empty = sizes.empty || bounds.smallest == 0;
      }
      ++placements;
    }
  };
  include(tested.example.call.tensors(), tested.strategy.inputs);
  include(tested.outputs, tested.strategy.outputs);
  return sizes;
}

}  // namespace shardsim
