// Ops whose index tensor names, for each of its own positions, a position along one dim.

#include <algorithm>
#include <cmath>

#include "ops/structure/addressing.hpp"
#include "ops/structure/structure.hpp"
#include "ops/structure/support.hpp"
#include "tensor/loop.hpp"

namespace shardsim::ops::structure {
namespace {

int indexed_dim(const Call& call) { return wrap_dim(call.integer("dim"), call.tensor("self").ndim()); }

/// Whether two tensor arguments both have `dim`, with the same size.
bool same_extent(const Call& call, Arg a, Arg b, int dim) {
  const Tensor first = call.tensor(a);
  const Tensor second = call.tensor(b);
  return dim < first.ndim() && dim < second.ndim() && first.size(dim) == second.size(dim);
}

/// Refuses an index that reaches past `arg` in a dim other than `free_dim`.
void check_index_within(const Call& call, const char* arg, int free_dim) {
  const Shape index = at_least_1d(call.tensor("index")).shape();
  const Shape bounds = at_least_1d(call.tensor(arg)).shape();
  bool fits = index.size() == bounds.size();
  for (int dim = 0; fits && dim < std::ssize(index); ++dim) fits = dim == free_dim || index[dim] <= bounds[dim];
  if (!fits) refuse("index of shape {} does not fit within {} of shape {}", to_string(index), arg, to_string(bounds));
}

/// ATen asks nothing of an empty index, not even a dtype.
void check_index(const Call& call) {
  const int dim = indexed_dim(call);
  if (call.tensor("index").numel() == 0) return;
  check_index_dtype(call.tensor("index"));
  check_index_within(call, "self", dim);
  if (call.has("src")) check_index_within(call, "src", -1);
}

Addresses elements_at(const Tensor& tensor, const IndexedDim& dim, const Tensor& index) {
  return {index.shape(), with_size(tensor.strides(), dim.dim, 0), offsets_of(index, dim, tensor.strides()[dim.dim])};
}

Tensors gather_shapes(const Call& call) {
  check_index(call);
  return {Tensor::meta(call.tensor("index").shape(), call.tensor("self").dtype())};
}

Tensor gather(const Share& share) {
  const Tensor index = share.call.tensor("index");
  Tensor self = at_least_1d(share.call.tensor("self"));
  if (index.numel() == 0) return Tensor::empty(index.shape(), self.dtype());
  const int dim = indexed_dim(share.call);
  // Where the index is smaller, `self` is whole, and the rank reads beside its piece of the index.
  Layout beside = share.held("index");
  for (int d = 0; d < self.ndim(); ++d) {
    if (d == dim || same_extent(share.global, "self", "index", d)) beside[d] = leading_indices(self.size(d));
  }
  self = take_piece(self, beside);
  return read_at(self, elements_at(self, {share, "self", dim}, at_least_1d(index))).reshape(index.shape());
}

void gather_rules(RuleSet& rules) {
  const Call& call = rules.call();
  const int dim = indexed_dim(call);
  for (int d = 0; d < call.tensor("index").ndim(); ++d) {
    const Placement shard = Placement::shard(d);
    const bool together = d != dim && same_extent(call, "self", "index", d);
    rules.add({{"self", together ? shard : kReplicated}, {"index", shard}}, {shard});
  }
  if (call.tensor("self").ndim() > 0) rules.add({{"self", Placement::shard(dim)}}, {Placement::mask_partial()});
  rules.moves({"self"});
}

/// How a scatter folds values in: not at all if it overwrites, and by `avg` for a mean.
std::optional<Reduction> scatter_reduction(const Call& call) {
  if (!call.has("reduce")) {
    return call.op().schema.name == "scatter_add" ? std::optional(Reduction::sum) : std::nullopt;
  }
  const std::string& name = call.string("reduce");
  if (!call.has("include_self")) {
    if (name != "add" && name != "multiply") refuse("reduce is '{}', but must be add or multiply", name);
    return name == "add" ? Reduction::sum : Reduction::product;
  }
  if (name == "sum") return Reduction::sum;
  if (name == "prod") return Reduction::product;
  if (name == "mean") return Reduction::avg;
  if (name == "amax" || name == "max") return Reduction::max;
  if (name == "amin" || name == "min") return Reduction::min;
  refuse("reduce is '{}', but must be sum, prod, mean, amax or amin", name);
}

bool includes_self(const Call& call) { return !call.has("include_self") || call.flag("include_self"); }

Tensors scatter_shapes(const Call& call) {
  const Tensor self = call.tensor("self");
  check_index(call);
  if (call.has("src")) {
    check_same_dtype("src", call.tensor("src"), self);
  } else if (call.tensor("index").numel() > 0) {
    check_fill_value(call, "value", self);
  }
  if (scatter_reduction(call) == Reduction::avg && self.dtype() == DType::boolean) refuse("bool values have no mean");
  return {Tensor::meta(self.shape(), self.dtype())};
}

/// The indices of `set` below `bound`.
IndexSet below(IndexSet set, int64_t bound) {
  std::erase_if(set, [&](const IndexRange& range) { return range.start >= bound; });
  if (!set.empty()) set.back().length = std::min(set.back().length, bound - set.back().start);
  return set;
}

/// The part of `index` or `src` that writes into this share of `self`. In a dim where their sizes
/// differ, the operand is whole, and the share picks its own positions.
Tensor writing_part(const Share& share, Arg operand) {
  const Tensor tensor = at_least_1d(share.call.tensor(operand));
  const int dim = indexed_dim(share.call);
  Layout part = share.held("self");
  for (int d = 0; d < tensor.ndim(); ++d) {
    const bool lies_with_self =
        same_extent(share.global, "self", "index", d) && same_extent(share.global, "self", operand, d);
    part[d] = d == dim || lies_with_self ? leading_indices(share.call.tensor("index").size(d))
                                         : below(part[d], share.global.tensor("index").size(d));
  }
  return take_piece(tensor, part);
}

/// The value that `reduction` leaves unchanged, in a compute dtype.
Scalar neutral_value(Reduction reduction, DType dtype) {
  if (reduction == Reduction::max) return is_floating(dtype) ? Scalar(-HUGE_VAL) : Scalar(INT64_MIN);
  if (reduction == Reduction::min) return is_floating(dtype) ? Scalar(HUGE_VAL) : Scalar(INT64_MAX);
  return reduction == Reduction::product ? 1 : 0;
}

/// A contiguous copy of `self` in its compute dtype, with `values` folded in.
Tensor folded(const Tensor& self, const Addresses& addresses, const Tensor& values, Reduction reduction,
              bool include_self) {
  Tensor result = copy_as(self, compute_dtype(self.dtype()));
  if (!include_self)
    write_at(result, addresses, Tensor::full({}, neutral_value(reduction, self.dtype()), result.dtype()));
  combine_at(result, addresses, values, reduction);
  return result;
}

/// Integer sums wrap in their own dtype first, and their means round down.
Tensor scatter_mean(const Tensor& self, const Addresses& addresses, const Tensor& values, bool include_self) {
  Tensor means = folded(self, addresses, values, Reduction::sum, include_self);
  if (!is_floating(self.dtype())) means = means.to(self.dtype()).to(DType::int64);
  const Tensor one = Tensor::of_integers({}, {1});
  const Tensor counts = folded(one.expand(self.shape()), addresses, one, Reduction::sum, include_self);
  with_compute_type(self.dtype(), [&](auto zero) {
    using T = decltype(zero);
    for (int64_t i = 0; i < means.numel(); ++i) {
      T& mean = means.data<T>()[i];
      const auto count = static_cast<T>(counts.data<int64_t>()[i]);
      if constexpr (std::is_integral_v<T>) {
        mean = mean / count - (mean % count < 0 ? 1 : 0);
      } else {
        mean /= count;
      }
    }
  });
  return means;
}

Tensor scatter(const Share& share) {
  const Call& call = share.call;
  const Tensor self = call.tensor("self");
  if (share.global.tensor("index").numel() == 0) return self.clone();
  const Addresses addresses =
      elements_at(copy_layout(self), {share, "self", indexed_dim(call)}, writing_part(share, "index"));
  const Tensor values =
      call.has("src") ? writing_part(share, "src") : Tensor::full({}, call.scalar("value"), self.dtype());
  const std::optional<Reduction> reduction = scatter_reduction(call);
  if (!reduction) return updated_at(self, addresses, values);
  if (reduction == Reduction::avg) return scatter_mean(self, addresses, values, includes_self(call)).to(self.dtype());
  return folded(self, addresses, values, *reduction, includes_self(call)).to(self.dtype());
}

/// Adds a rule, with `src` placed only if the op has it.
void add_scatter_rule(RuleSet& rules, const Placement& self, const Placement& index, const Placement& src) {
  std::vector<RuleSet::Placed> inputs = {{"self", self}, {"index", index}};
  if (rules.call().has("src")) inputs.push_back({"src", src});
  rules.add(inputs, {self});
}

void pending_scatter_rules(RuleSet& rules, std::optional<Reduction> reduction) {
  const Call& call = rules.call();
  const bool has_src = call.has("src");
  if (!reduction) {
    has_src ? rules.moves({"self", "src"}) : rules.moves({"self"}, call.scalar("value"));
  } else if (reduction == Reduction::sum || (reduction == Reduction::avg && is_floating(call.tensor("self").dtype()))) {
    has_src ? rules.linear({"self", "src"}) : rules.affine({"self"});
    rules.increasing("self");
  } else if (reduction == Reduction::product) {
    includes_self(call) ? rules.linear({"self"}) : rules.affine({"self"});
    if (has_src) rules.passes(Reduction::product, {"self", "src"});
  } else if (reduction != Reduction::avg) {
    rules.passes(*reduction, {"self", "src"}).passes(Reduction::max, {"self"}).passes(Reduction::min, {"self"});
  }
}

/// `self` can stay sharded on any dim, since a rank passes over writes to what it does not hold.
void scatter_rules(RuleSet& rules) {
  const Call& call = rules.call();
  const int dim = indexed_dim(call);
  const auto src_follows_index = [&](int d) { return !call.has("src") || same_extent(call, "index", "src", d); };
  for (int d = 0; d < call.tensor("self").ndim(); ++d) {
    const Placement shard = Placement::shard(d);
    const bool together = d != dim && same_extent(call, "self", "index", d);
    add_scatter_rule(rules, shard, together ? shard : kReplicated,
                     together && src_follows_index(d) ? shard : kReplicated);
  }
  const std::optional<Reduction> reduction = scatter_reduction(call);
  pending_scatter_rules(rules, reduction);
  // Each rank folds its own values into a tensor that is pending by the same reduction.
  if (reduction && reduction != Reduction::avg && includes_self(call) && dim < call.tensor("index").ndim() &&
      src_follows_index(dim)) {
    add_scatter_rule(rules, Placement::partial(*reduction), Placement::shard(dim), Placement::shard(dim));
  }
}

/// The arguments `self`, `dim` and `index`; the index is often smaller than `self`.
struct SampledIndexing {
  SampledIndexing(Sampler& sampler, DType dtype) : index_shape(sampler.shape(0, 3)) {
    Shape shape = index_shape;
    for (int64_t& size : shape) size += sampler.chance(0.3) ? sampler.integer(1, 2) : 0;
    const int64_t dim = sampler.dim(shape.size());
    const int64_t bound = shape.empty() ? 1 : sampler.size();
    if (!shape.empty()) shape[wrap_dim(dim, std::ssize(shape))] = bound;
    arguments = {sampler.tensor(shape, dtype), dim, sampler.indices(index_shape, bound)};
  }

  Shape index_shape;
  Values arguments;
};

enum class Source : bool { tensor, number };

SampledArguments sample_scatter(Sampler& sampler, Source source, const std::vector<std::string>& reductions) {
  const DType dtype = sampler.any_dtype();
  const SampledIndexing sampled(sampler, dtype);
  Shape src_shape = sampled.index_shape;
  for (int64_t& size : src_shape) size += sampler.chance(0.2) ? 1 : 0;
  SampledArguments sample{sampled.arguments};
  sample.positional.push_back(source == Source::tensor ? sampler.tensor(src_shape, dtype) : sampler.number(dtype));
  if (!reductions.empty()) sample.keywords.emplace_back("reduce", sampler.pick(reductions));
  return sample;
}

}  // namespace

void register_gather_scatter(Registry& registry) {
  define_by_share(registry, "aten::gather(Tensor self, int dim, Tensor index, *, bool sparse_grad=False) -> Tensor",
                  gather_shapes, gather)
      .rules(gather_rules)
      .cache_key({.from_position = 1})
      .no_accumulation()
      .takes_any_dtype()
      .samples([](Sampler& s) { return SampledArguments{SampledIndexing(s, s.any_dtype()).arguments}; });

  const auto define_scatter = [&](const char* schema, Source source, const std::vector<std::string>& reductions = {}) {
    return define_by_share(registry, schema, scatter_shapes, scatter).rules(scatter_rules).samples([=](Sampler& s) {
      return sample_scatter(s, source, reductions);
    });
  };
  define_scatter("aten::scatter.src(Tensor self, int dim, Tensor index, Tensor src) -> Tensor", Source::tensor)
      .no_accumulation()
      .takes_any_dtype();
  define_scatter("aten::scatter.value(Tensor self, int dim, Tensor index, Scalar value) -> Tensor", Source::number)
      .no_accumulation()
      .takes_any_dtype();
  define_scatter("aten::scatter_add(Tensor self, int dim, Tensor index, Tensor src) -> Tensor", Source::tensor);
  define_scatter("aten::scatter.reduce(Tensor self, int dim, Tensor index, Tensor src, *, str reduce) -> Tensor",
                 Source::tensor, {"add", "multiply"});
  define_scatter(
      "aten::scatter.value_reduce(Tensor self, int dim, Tensor index, Scalar value, *, str reduce) -> Tensor",
      Source::number, {"add", "multiply"});
  define_scatter(
      "aten::scatter_reduce.two(Tensor self, int dim, Tensor index, Tensor src, str reduce, *, "
      "bool include_self=True) -> Tensor",
      Source::tensor)
      .samples([](Sampler& s) {
        SampledArguments sample = sample_scatter(s, Source::tensor, {"sum", "prod", "mean", "amax", "amin"});
        sample.keywords.emplace_back("include_self", s.chance());
        return sample;
      });
}

}  // namespace shardsim::ops::structure
