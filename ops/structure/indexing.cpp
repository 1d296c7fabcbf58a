// Ops that name whole slices by index: along one dim, or along several as in `x[i, :, j]`.

#include <algorithm>

#include "ops/math/elementwise.hpp"
#include "ops/structure/addressing.hpp"
#include "ops/structure/memory_format.hpp"
#include "ops/structure/structure.hpp"
#include "ops/structure/support.hpp"
#include "propagator/tracer.hpp"

namespace shardsim::ops::structure {
namespace {

bool is_mask(const Tensor& index) {
  return index.defined() && (index.dtype() == DType::boolean || index.dtype() == DType::uint8);
}

bool has_mask(const Call& call) {
  const Tensors indices = call.tensor_list("indices");
  return std::any_of(indices.begin(), indices.end(), is_mask);
}

/// Where a list of indices puts things. The indices broadcast to one block of dims, which takes the
/// place of the indexed dims if those are neighbours, and comes first otherwise.
struct Selection {
  Selection(const Shape& self, const Tensors& indices) : result_dims(self.size(), 0) {
    read_indices(self, indices);
    const auto first = std::find(result_dims.begin(), result_dims.end(), -1);
    if (first == result_dims.end()) refuse("indices holds no tensor that indexes a dim");
    const bool neighbours = std::is_partitioned(first, result_dims.end(), [](int64_t dim) { return dim < 0; });
    block_start = neighbours ? static_cast<int>(first - result_dims.begin()) : 0;
    for (size_t dim = 0; dim < self.size(); ++dim) {
      if (result_dims[dim] < 0) continue;
      result_dims[dim] = std::ssize(shape) + (std::ssize(shape) >= block_start ? std::ssize(block) : 0);
      shape.push_back(self[dim]);
    }
    shape.insert(shape.begin() + block_start, block.begin(), block.end());
  }

  /// `tensor` as seen from the selected elements: it stands still along the block.
  Tensor beside_block(const Tensor& tensor) const {
    Shape strides(shape.size(), 0);
    for (int dim = 0; dim < tensor.ndim(); ++dim) {
      if (result_dims[dim] >= 0) strides[result_dims[dim]] = tensor.strides()[dim];
    }
    return tensor.as_strided(shape, strides);
  }

  /// A tensor that broadcasts to the block, made to broadcast to the selected elements.
  Tensor along_block(Tensor tensor) const {
    for (size_t dim = block_start + block.size(); dim < shape.size(); ++dim) tensor = tensor.unsqueeze(-1);
    return tensor;
  }

  /// For each dim of `self`, its dim among the selected elements, or -1 if it is indexed.
  Shape result_dims;
  /// With a mask, the last size is only an upper bound.
  Shape block;
  int block_start = 0;
  /// Of the selected elements.
  Shape shape;

 private:
  void read_indices(const Shape& self, const Tensors& indices) {
    std::optional<int64_t> most_chosen;
    auto dim = self.begin();
    for (const Tensor& index : indices) {
      const int covered = is_mask(index) ? index.ndim() : 1;
      if (covered > self.end() - dim) refuse("there are too many indices for shape {}", to_string(self));
      if (is_mask(index)) {
        if (!std::equal(dim, dim + covered, index.shape().begin())) {
          refuse("a mask of shape {} does not match shape {} from dim {}", to_string(index.shape()), to_string(self),
                 dim - self.begin());
        }
        most_chosen = std::max(most_chosen.value_or(0), index.numel());
      } else if (index.defined()) {
        check_index_dtype(index);
        block = broadcast_shapes(block, index.shape());
      }
      if (index.defined()) std::fill_n(result_dims.begin() + (dim - self.begin()), covered, -1);
      dim += covered;
    }
    if (most_chosen && (block.empty() || block.back() == 1)) block = broadcast_shapes(block, {*most_chosen});
  }
};

Selection selection_of(const Call& call) { return {call.tensor("self").shape(), call.tensor_list("indices")}; }

/// The indices with one entry for each dim: a mask becomes the coordinates that it chooses.
Tensors coordinates_by_dim(const Call& call) {
  Tensors by_dim;
  for (const Tensor& index : call.tensor_list("indices")) {
    if (!is_mask(index)) {
      by_dim.push_back(index);
      continue;
    }
    const Tensor chosen = nonzero_coordinates(index);
    for (int dim = 0; dim < index.ndim(); ++dim) by_dim.push_back(chosen.select(1, dim));
  }
  return by_dim;
}

/// The elements of `tensor`, which is laid out for the share's `self`, that the indices select.
Addresses selected_elements(const Tensor& tensor, const Share& share) {
  const Tensors indices = coordinates_by_dim(share.call);
  const Selection selection(tensor.shape(), indices);
  Tensor offsets = Tensor::of_integers({}, {0});
  // ATen checks no index unless something is selected.
  for (int dim = 0; dim < tensor.ndim() && element_count(selection.shape) > 0; ++dim) {
    if (selection.result_dims[dim] >= 0) continue;
    const int64_t stride = tensor.strides()[dim];
    offsets = add_offsets(offsets, offsets_of(indices[dim], {share, "self", dim}, stride, NegativeIndices::from_end));
  }
  return {selection.shape, selection.beside_block(tensor).strides(), selection.along_block(offsets)};
}

/// A rule with `self` and the result as given, and the indices sharded along one dim of their block.
Rule block_rule(const Call& call, const Selection& selection, int dim, const Placement& self, const Placement& result) {
  Rule rule{.inputs = {self}, .outputs = {result}, .any_shard_kind = true};
  for (const int slot : call.slots("indices")) {
    rule.inputs.push_back(broadcast_shard(call.tensors()[slot].shape(), selection.block, dim));
  }
  return rule;
}

Tensors index(const Call& call) {
  const Tensor self = call.tensor("self");
  const Selection selection = selection_of(call);
  if (!self.is_meta()) return {read_at(self, selected_elements(self, Share(call)))};
  if (has_mask(call)) throw DataDependent("the result's shape depends on the values of a mask");
  Tensors operands = {selection.beside_block(self)};
  for (const int slot : call.slots("indices")) operands.push_back(selection.along_block(call.tensors()[slot]));
  return {Tensor::meta(selection.shape, math::strides_following(selection.shape, operands), self.dtype())};
}

/// Runs in the op's place where there are masks: their coordinates, once known, are plain indices.
std::vector<Traced> index_by_coordinates(const TracedCall& call) {
  std::vector<Traced> by_dim;
  for (const Traced& index : call.input_list("indices")) {
    if (!is_mask(index.meta())) {
      by_dim.push_back(index);
      continue;
    }
    const std::vector<Traced> coordinates = call.call_many("unbind.int", {index.call("nonzero"), 1});
    by_dim.insert(by_dim.end(), coordinates.begin(), coordinates.end());
  }
  return {call.input("self").call("index.Tensor", {list_of(by_dim)})};
}

void index_rules(RuleSet& rules) {
  const Selection selection = selection_of(rules.call());
  shards_follow(rules, "self", selection.result_dims);
  for (int dim = 0; dim < std::ssize(selection.block); ++dim) {
    rules.add(block_rule(rules.call(), selection, dim, kReplicated, Placement::shard(selection.block_start + dim)));
  }
  rules.moves({"self"});
}

/// The dim of `values` that lines up with the last dim of the block; negative if it has none.
int values_dim_along_block(const Call& call, const Selection& selection) {
  const auto dims_after = std::ssize(selection.shape) - selection.block_start - std::ssize(selection.block);
  return call.tensor("values").ndim() - 1 - static_cast<int>(dims_after);
}

/// Whether the call is like `x[mask] = value`, where what is written does not depend on how many
/// elements the mask chose before. Such a mask is sharded together with `self`.
bool fills_by_mask(const Call& call) {
  if (call.slots("indices").size() != 1 || !has_mask(call)) return false;
  const int dim = values_dim_along_block(call, selection_of(call));
  return dim < 0 || call.tensor("values").size(dim) == 1;
}

Tensors index_put_shapes(const Call& call) {
  const Tensor self = call.tensor("self");
  const Tensor values = call.tensor("values");
  Selection selection = selection_of(call);
  // How many elements a mask chooses is known, and checked, only when the kernel runs.
  if (const int dim = values_dim_along_block(call, selection); has_mask(call) && dim >= 0) {
    selection.shape[selection.block_start + selection.block.size() - 1] = values.size(dim);
  }
  check_broadcasts_to("values", values.shape(), selection.shape);
  // ATen casts the value only where it can treat the call as a masked fill.
  if (values.numel() != 1 || call.flag("accumulate") || !fills_by_mask(call)) check_same_dtype("values", values, self);
  return {meta_like(self, self.dtype())};
}

Tensor index_put(const Share& share) {
  const Tensor self = share.call.tensor("self");
  const Tensor values = share.call.tensor("values");
  const Addresses addresses =
      selected_elements(copy_layout(self), fills_by_mask(share.global) ? Share(share.call) : share);
  check_broadcasts_to("values", values.shape(), addresses.shape);
  return updated_at(self, addresses, values,
                    share.call.flag("accumulate") ? std::optional(Reduction::sum) : std::nullopt);
}

/// `self` can stay sharded on any dim, since a rank passes over writes to what it does not hold.
void index_put_rules(RuleSet& rules) {
  const Call& call = rules.call();
  const Selection selection = selection_of(call);
  const Shape values = call.tensor("values").shape();
  const bool mask_follows = fills_by_mask(call);
  for (int dim = 0; dim < std::ssize(selection.result_dims); ++dim) {
    const Placement shard = Placement::shard(dim);
    if (const auto result_dim = static_cast<int>(selection.result_dims[dim]); result_dim >= 0) {
      rules.add({{"self", shard}, {"values", broadcast_shard(values, selection.shape, result_dim)}}, {shard});
    } else {
      const Placement indices = mask_follows ? Placement::shard(dim - selection.block_start) : kReplicated;
      rules.add({{"self", shard}, {"indices", indices}}, {shard});
    }
  }
  if (!call.flag("accumulate")) {
    rules.moves({"self", "values"});
    return;
  }
  rules.linear({"self", "values"}).increasing("self");
  if (has_mask(call)) return;
  for (int dim = 0; dim < std::ssize(selection.block); ++dim) {
    Rule rule = block_rule(call, selection, dim, kPendingSum, kPendingSum);
    rule.inputs.push_back(broadcast_shard(values, selection.shape, selection.block_start + dim));
    rules.add(std::move(rule));
  }
}

/// The `dim` of an op with one `index`. Refuses an index that is no vector of integers.
int checked_dim(const Call& call) {
  const Tensor index = call.tensor("index");
  check_index_dtype(index);
  if (index.ndim() > 1) refuse("index has shape {}, but must be a vector", to_string(index.shape()));
  return wrap_dim(call.integer("dim"), call.tensor("self").ndim());
}

/// The shape of the slices that `index` names.
Shape slices_shape(const Call& call) {
  const int dim = checked_dim(call);
  const Shape self = call.tensor("self").shape();
  const int64_t count = call.tensor("index").numel();
  if (self.empty() && count != 1) refuse("a 0-d tensor takes one index, not {}", count);
  return self.empty() ? self : with_size(self, dim, count);
}

/// Whether the slices can be shared out along with the index.
bool index_can_shard(const Call& call) { return call.tensor("self").ndim() > 0 && call.tensor("index").ndim() > 0; }

Tensors index_select(const Call& call) {
  const Tensor self = at_least_1d(call.tensor("self"));
  const int dim = checked_dim(call);
  return {read_at(self, slices_at(self, {dim, self.size(dim)}, call.tensor("index"))).reshape(slices_shape(call))};
}

void index_select_rules(RuleSet& rules) {
  const int dim = checked_dim(rules.call());
  shards_stay(rules, "self", {dim});
  if (index_can_shard(rules.call())) shards_follow(rules, "index", {dim});
  rules.moves({"self"});
}

/// The slices that `index` names in a contiguous copy of the share's `self`.
Addresses written_slices(const Share& share, NegativeIndices negative) {
  const IndexedDim dim(share, "self", checked_dim(share.call));
  // ATen checks no index where the slices hold nothing.
  if (dim.size > 0 && share.global.tensor("self").numel() == 0) return {};
  return slices_at(copy_layout(share.call.tensor("self")), dim, share.call.tensor("index"), negative);
}

Tensors index_add_shapes(const Call& call) {
  const Tensor self = call.tensor("self");
  const Tensor source = call.tensor("source");
  const Shape wanted = slices_shape(call);
  if (source.shape() != wanted) {
    refuse("source has shape {}, but the indexed slices have {}", to_string(source.shape()), to_string(wanted));
  }
  check_same_dtype("source", source, self);
  return {Tensor::meta(self.shape(), self.dtype())};
}

Tensor index_add(const Share& share) {
  Tensor source = share.call.tensor("source");
  if (const Scalar alpha = share.call.scalar("alpha"); alpha.to_double() != 1) {
    source = scaled(source, Tensor::full({}, alpha, source.dtype()));
  }
  return updated_at(share.call.tensor("self"), written_slices(share, NegativeIndices::refused), source, Reduction::sum);
}

void index_add_rules(RuleSet& rules) {
  const int dim = checked_dim(rules.call());
  for (int d = 0; d < rules.call().tensor("self").ndim(); ++d) {
    const Placement shard = Placement::shard(d);
    rules.add({{"self", shard}, {"source", d == dim ? kReplicated : shard}}, {shard});
  }
  if (index_can_shard(rules.call())) {
    rules.add({{"self", kPendingSum}, {"index", Placement::shard(0)}, {"source", Placement::shard(dim)}},
              {kPendingSum});
  }
  rules.linear({"self", "source"}).increasing("self");
}

Tensors index_fill_shapes(const Call& call) {
  const Tensor self = call.tensor("self");
  const Tensor value = call.tensor("value");
  checked_dim(call);
  if (value.ndim() != 0) refuse("value has shape {}, but must be 0-d", to_string(value.shape()));
  check_fill_value(call, "value", self);
  return {meta_like(self, self.dtype())};
}

Tensor index_fill(const Share& share) {
  return updated_at(share.call.tensor("self"), written_slices(share, NegativeIndices::from_end),
                    share.call.tensor("value"));
}

void index_fill_rules(RuleSet& rules) {
  shards_stay(rules, "self");
  if (rules.call().is_tensor("value")) {
    rules.moves({"self", "value"});
  } else {
    rules.moves({"self"}, rules.call().scalar("value"));
  }
}

/// The arguments `self` and `indices`, and the shape of what they select, but for a mask's count.
struct SampledSelection {
  SampledSelection(Sampler& sampler, DType dtype) {
    const Shape shape = sampler.shape(1, 3);
    const Value self = sampler.tensor(shape, dtype);
    const Shape block = sampler.shape(0, 2);
    const bool masked = sampler.chance(0.15);
    Values indices;
    Tensors stand_ins;
    for (const int64_t size : masked ? Shape{} : shape) {
      const bool skipped = indices.size() + 1 < shape.size() && sampler.chance(0.3);
      const Shape own = sampler.broadcastable(block);
      const auto bound = static_cast<double>(size);
      indices.push_back(skipped ? Value() : sampler.tensor(own, DType::int64, Domain::between(-bound, bound)));
      stand_ins.push_back(skipped ? Tensor() : Tensor::meta(own, DType::int64));
      if (!skipped && sampler.chance()) break;
    }
    if (masked) indices.push_back(sampler.tensor({shape[0]}, DType::boolean));
    selected = masked ? with_size(shape, 0, 1) : Selection(shape, stand_ins).shape;
    arguments = {self, Value::list(indices)};
  }

  Values arguments;
  Shape selected;
};

SampledArguments sample_index_put(Sampler& sampler) {
  const DType dtype = sampler.any_dtype();
  SampledSelection sampled(sampler, dtype);
  sampled.arguments.push_back(sampler.tensor(sampler.broadcastable(sampled.selected), dtype));
  sampled.arguments.emplace_back(sampler.chance());
  return {sampled.arguments};
}

/// Draws `self`, `dim` and `index`; `rest` draws the other arguments from the slices' shape and dtype.
auto slices_sampler(Values (*rest)(Sampler&, const Shape&, DType)) {
  return [=](Sampler& sampler) {
    const Shape shape = sampler.shape(1, 3);
    const DType dtype = sampler.any_dtype();
    const int64_t dim = sampler.dim(shape.size());
    const int wrapped = wrap_dim(dim, std::ssize(shape));
    const int64_t count = sampler.size();
    Values values = {sampler.tensor(shape, dtype), dim, sampler.indices({count}, shape[wrapped])};
    for (const Value& value : rest(sampler, with_size(shape, wrapped, count), dtype)) values.push_back(value);
    return SampledArguments{values};
  };
}

SampledArguments sample_index_add(Sampler& sampler) {
  SampledArguments sample = slices_sampler(
      [](Sampler& s, const Shape& slices, DType dtype) { return Values{s.tensor(slices, dtype)}; })(sampler);
  sample.keywords.emplace_back("alpha", sampler.integer(-1, 2));
  return sample;
}

}  // namespace

void register_indexing(Registry& registry) {
  registry.define("aten::index.Tensor(Tensor self, Tensor?[] indices) -> Tensor")
      .shapes_and_kernel(index)
      .rules(index_rules)
      .decomposition(index_by_coordinates)
      .no_accumulation()
      .takes_any_dtype()
      .samples([](Sampler& s) { return SampledArguments{SampledSelection(s, s.any_dtype()).arguments}; });
  define_by_share(registry,
                  "aten::index_put(Tensor self, Tensor?[] indices, Tensor values, bool accumulate=False) -> Tensor",
                  index_put_shapes, index_put)
      .rules(index_put_rules)
      .samples(sample_index_put);

  registry.define("aten::index_select(Tensor self, int dim, Tensor index) -> Tensor")
      .shapes([](const Call& call) { return Tensors{Tensor::meta(slices_shape(call), call.tensor("self").dtype())}; })
      .kernel(index_select)
      .rules(index_select_rules)
      .no_accumulation()
      .takes_any_dtype()
      .samples(slices_sampler([](Sampler&, const Shape&, DType) { return Values{}; }));
  define_by_share(registry,
                  "aten::index_add(Tensor self, int dim, Tensor index, Tensor source, *, Scalar alpha=1) -> Tensor",
                  index_add_shapes, index_add)
      .rules(index_add_rules)
      .samples(sample_index_add);
  define_by_share(registry, "aten::index_fill.int_Scalar(Tensor self, int dim, Tensor index, Scalar value) -> Tensor",
                  index_fill_shapes, index_fill)
      .rules(index_fill_rules)
      .writes_repeats()
      .no_accumulation()
      .takes_any_dtype()
      .samples(slices_sampler([](Sampler& s, const Shape&, DType dtype) { return Values{s.number(dtype)}; }));
  define_by_share(registry, "aten::index_fill.int_Tensor(Tensor self, int dim, Tensor index, Tensor value) -> Tensor",
                  index_fill_shapes, index_fill)
      .rules(index_fill_rules)
      .writes_repeats()
      .no_accumulation()
      .takes_any_dtype()
      .samples(slices_sampler([](Sampler& s, const Shape&, DType dtype) { return Values{s.tensor({}, dtype)}; }));
}

}  // namespace shardsim::ops::structure
