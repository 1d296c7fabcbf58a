// Largest and smallest elements, and where they are. NaN beats every number, and ties go to the lowest index.
#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/math/elementwise.hpp"
#include "ops/math/groups.hpp"
#include "ops/math/reduction.hpp"
#include "ops/math/rows.hpp"
#include "propagator/tracer.hpp"

namespace shardsim::ops::math {
namespace {

Tensor extremes_of(const Call& call, Reduction pick) {
  const Tensor input = call.tensor("self");
  const auto of_row = [pick](const auto* row, int64_t length) {
    return pick == Reduction::max ? row_max(row, length) : row_min(row, length);
  };
  return reduce_rows(input, ReducedDims(call), of_row).to(input.dtype());
}

Tensors extremes_meta(const Call& call) {
  const ReducedDims dims(call);
  dims.require_elements();
  return dims.meta(call.tensor("self").dtype());
}

/// An empty shard contributes the value that loses to every other.
Tensor local_extremes(const Call& call, Reduction pick) {
  const ReducedDims dims(call);
  const DType dtype = call.tensor("self").dtype();
  if (dims.length() > 0 || is_floating(dtype)) return extremes_of(call, pick);
  return Tensor::full(dims.result_shape(), pick == Reduction::max ? lowest_value(dtype) : highest_value(dtype), dtype);
}

Reducer extremes(Reduction pick) {
  const auto rules = [pick](RuleSet& r) {
    const ReducedDims dims(r.call());
    dims.keep_shards(r);
    // Pending int64 extremes pass through arithmetic, where an empty shard's value would overflow.
    const bool needs_data = r.outputs()[0].dtype() == DType::int64;
    dims.reduce_shards(r, Placement::partial(pick), needs_data ? &RuleSet::if_nonempty : nullptr);
    r.passes(pick, {"self"});
  };
  return {.shapes = extremes_meta,
          .kernel = [pick](const Call& call) { return Tensors{extremes_of(call, pick)}; },
          .rules = rules,
          .local_step = [pick](const LocalCall& local) { return Tensors{local_extremes(local.call, pick)}; },
          .accumulates = false};
}

/// For each row of `self`, the first position that holds its entry of `wanted`, or else the row's length.
Tensor first_positions(const Call& call, const Tensor& wanted) {
  const ReducedDims dims(call);
  const Tensor rows = dims.rows(call.tensor("self"));
  const Tensor targets = wanted.dense(rows.dtype());
  Tensor positions = Tensor::empty(dims.result_shape(), DType::int64);
  with_compute_type(rows.dtype(), [&]<class T>(T /*zero*/) {
    for (int64_t i = 0; i < positions.numel(); ++i) {
      const T* row = rows.data<T>() + i * dims.length();
      const auto matches = [target = targets.data<T>()[i]](T x) {
        return x == target || (std::isnan(x) && std::isnan(target));
      };
      positions.data<int64_t>()[i] = std::find_if(row, row + dims.length(), matches) - row;
    }
  });
  return positions;
}

Tensors locate_meta(const Call& call) {
  const ReducedDims dims(call);
  const Tensor want = dims.meta(call.tensor("self").dtype())[0];
  const Tensor got = call.tensor("values");
  if (got.shape() != want.shape() || got.dtype() != want.dtype()) {
    refuse("values must be {}, got {}", describe(want), describe(got));
  }
  return {want, dims.meta(DType::int64)[0]};
}

Tensors locate(const Call& call) { return {call.tensor("values"), first_positions(call, call.tensor("values"))}; }

/// Turns positions in this rank's rows into global ones. The order is kept, so the lowest of all ranks is the first.
Tensors local_locate(const LocalCall& local) {
  Tensors results = locate(local.call);
  const ReducedDims dims(local.global);
  const int64_t local_length = ReducedDims(local.call).length();
  if (local_length == dims.length()) return results;
  const Layout layout = local.layout("self");
  std::vector<std::vector<int64_t>> held;
  const Shape reduced = dims.list();
  for (const int64_t dim : reduced) held.push_back(list_indices(layout[static_cast<size_t>(dim)]));
  const Shape& shape = local.global.tensors()[0].shape();
  const auto to_global = [&](int64_t position) {
    if (position == local_length) return dims.length();
    int64_t global = 0;
    int64_t stride = 1;
    for (size_t i = held.size(); i-- > 0;) {
      const auto count = static_cast<int64_t>(held[i].size());
      global += held[i][static_cast<size_t>(position % count)] * stride;
      position /= count;
      stride *= shape[static_cast<size_t>(reduced[i])];
    }
    return global;
  };
  auto* positions = results[1].data<int64_t>();
  std::transform(positions, positions + results[1].numel(), positions, to_global);
  return results;
}

void locate_rules(RuleSet& r) {
  const ReducedDims dims(r.call());
  for (int dim = 0; dim < r.call().tensor("self").ndim(); ++dim) {
    if (dims.contains(dim)) {
      r.add({{"self", Placement::shard(dim)}}, {Placement::replicate(), Placement::partial(Reduction::min)});
    } else {
      const Placement kept = Placement::shard(dims.result_dim(dim));
      r.add({{"self", Placement::shard(dim)}, {"values", kept}}, {kept});
    }
  }
}

SampledArguments sample_locate(Sampler& s) {
  Shape shape = s.shape(1, 3);
  // Few distinct values, so that rows hold ties as well as misses.
  const Value self = s.indices(shape, 4);
  if (s.chance(0.3)) return {{self, s.indices({}, 4)}};
  const int dim = wrap_dim(s.dim(shape.size()), static_cast<int64_t>(shape.size()));
  shape.erase(shape.begin() + dim);
  return {{self, s.indices(shape, 4), dim}};
}

/// The second half of an argmax over shards. It hands `values` back, so that they are reduced only once.
void define_locate(Registry& registry) {
  registry.define("shardsim::locate(Tensor self, Tensor values, int? dim=None, bool keepdim=False) -> (Tensor, Tensor)")
      .shapes(locate_meta)
      .kernel(locate)
      .rules(locate_rules)
      .local_step(local_locate)
      .samples(sample_locate)
      .no_accumulation();
}

enum class Gives : bool { indices, values_and_indices };

template <class T>
std::vector<T> as_results(Gives gives, const T& values, const T& indices) {
  return gives == Gives::indices ? std::vector<T>{indices} : std::vector<T>{values, indices};
}

Reducer located_extremes(Reduction pick, Gives gives) {
  const auto shapes = [gives](const Call& call) {
    const Tensor values = extremes_meta(call)[0];
    if (gives == Gives::indices) check_types(Types::numbers, values.dtype());
    return as_results(gives, values, Tensor::meta(values.shape(), DType::int64));
  };
  const auto kernel = [=](const Call& call) {
    const Tensor values = extremes_of(call, pick);
    return as_results(gives, values, first_positions(call, values));
  };
  // Ranks agree on the extreme, and then each names its first position that holds it.
  const auto expansion = [=](const TracedCall& call) {
    const Traced self = call.input("self");
    const bool keepdim = call.flag("keepdim");
    const Traced values = self.call(pick == Reduction::max ? "amax" : "amin", {ReducedDims(call).list(), keepdim});
    const std::vector<Traced> found = call.call_many("shardsim.locate", {self, values, call.value("dim"), keepdim});
    return as_results(gives, found[0], found[1]);
  };
  return {.shapes = shapes,
          .kernel = kernel,
          .rules = [](RuleSet& r) { ReducedDims(r.call()).keep_shards(r); },
          .expansion = expansion,
          .accumulates = false};
}

void define_extremes(Registry& registry, Reduction pick) {
  const auto define_overload = [&](std::string_view schema, DimForm form, const Reducer& reducer) {
    define_reduction(registry, {{fmt::format(fmt::runtime(schema), to_string(pick)).c_str(), form}}, reducer);
  };
  define_overload("{}(Tensor self) -> Tensor", DimForm::none, extremes(pick));
  define_overload("a{}(Tensor self, int[1] dim=[], bool keepdim=False) -> Tensor", DimForm::list, extremes(pick));
  define_overload("arg{}(Tensor self, int? dim=None, bool keepdim=False) -> Tensor", DimForm::one,
                  located_extremes(pick, Gives::indices));
  define_overload("{}.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor values, Tensor indices)", DimForm::one,
                  located_extremes(pick, Gives::values_and_indices));
}

}  // namespace

void register_extremes(Registry& registry) {
  define_extremes(registry, Reduction::max);
  define_extremes(registry, Reduction::min);
  define_locate(registry);
}

}  // namespace shardsim::ops::math
