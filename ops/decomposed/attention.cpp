// Scaled dot-product attention.

#include <cmath>

#include "ops/decomposed/families.hpp"
#include "ops/decomposed/support.hpp"
#include "ops/structure/support.hpp"

namespace shardsim::ops::decomposed {
namespace {

constexpr int kHeadDim = -3;

void check_arguments(const Call& call) {
  const DType dtype = floating_result_type(call, {"query"});
  const int least_dims = call.flag("enable_gqa") ? 3 : 2;
  for (const char* argument : {"query", "key", "value"}) {
    require_dtype(call, argument, dtype);
    const Shape shape = call.tensor(argument).shape();
    if (std::ssize(shape) < least_dims) {
      refuse("{} has shape {}, but needs at least {} dims", argument, to_string(shape), least_dims);
    }
  }
  if (!call.has("attn_mask")) return;
  if (call.flag("is_causal")) refuse("is_causal is True, so attn_mask must be None");
  const DType mask = call.tensor("attn_mask").dtype();
  if (mask != DType::boolean && mask != DType::float32) require_dtype(call, "attn_mask", dtype);
}

/// The keys or the values; with grouped queries, each head is repeated for the queries of its group.
Traced for_each_query_head(const TracedCall& call, const char* argument) {
  const Traced shared = widened(call.input(argument));
  if (!call.flag("enable_gqa")) return shared;
  const int64_t heads = call.tensor("query").size(kHeadDim);
  const int64_t groups = shared.size(kHeadDim);
  if (groups == heads || groups == 1) return shared;
  if (groups == 0 || heads % groups != 0)
    refuse("{} has {} heads, which must divide the query's {}", argument, groups, heads);
  const Traced grouped = shared.call("unsqueeze", {kHeadDim});
  return grouped.call("expand", {structure::with_size(grouped.shape(), grouped.ndim() + kHeadDim, heads / groups)})
      .call("clone")
      .call("_unsafe_view", {structure::with_size(shared.shape(), shared.ndim() + kHeadDim, heads)});
}

Traced masked(const TracedCall& call, const Traced& scores) {
  Traced mask = call.input("attn_mask");
  if (call.flag("is_causal")) {
    mask = call.call("ones", {Shape{scores.size(-2), scores.size(-1)}}, {{"dtype", DType::boolean}}).call("tril");
  }
  if (!mask.defined()) return scores;
  structure::check_broadcasts_to("attn_mask", mask.shape(), scores.shape());
  if (mask.dtype() != DType::boolean) return scores + mask;
  return scores.call("masked_fill", {mask.call("logical_not"), -static_cast<double>(INFINITY)});
}

Traced attention(const TracedCall& call) {
  check_arguments(call);
  const Traced query = call.input("query");
  const auto width = static_cast<double>(query.size(-1));
  const Traced scaled = widened(query) * (call.has("scale") ? call.real("scale") : 1 / std::sqrt(width));
  const Traced scores = matrix_product(scaled, for_each_query_head(call, "key").call("transpose.int", {-2, -1}));
  Traced weights = masked(call, scores).call("_safe_softmax", {-1});
  if (call.real("dropout_p") > 0) {
    weights = call.call_many("native_dropout", {weights, call.forward("dropout_p"), true})[0];
  }
  return narrowed(matrix_product(weights, for_each_query_head(call, "value")), query.dtype());
}

SampledArguments sample_attention(Sampler& s) {
  const int64_t batch = s.integer(1, 3);
  const int64_t groups = s.integer(1, 3);
  const int64_t queries = s.integer(1, 4);
  const int64_t keys = s.integer(1, 4);
  const int64_t width = s.integer(1, 3);
  const bool grouped = s.chance(0.3);
  const bool causal = s.chance(0.3);
  const DType dtype = s.floating();
  const Domain moderate = Domain::between(-2, 2);
  return {{s.tensor({batch, grouped ? 2 * groups : groups, queries, width}, dtype, moderate),
           s.tensor({batch, groups, keys, width}, dtype, moderate), s.tensor({batch, groups, keys, width}, dtype),
           causal ? Value() : sample_optional(s, {queries, keys}, s.chance() ? dtype : DType::boolean), 0.0, causal},
          {{"enable_gqa", grouped}}};
}

}  // namespace

void register_attention(Registry& registry) {
  registry
      .define(
          "aten::scaled_dot_product_attention(Tensor query, Tensor key, Tensor value, Tensor? attn_mask=None, "
          "float dropout_p=0., bool is_causal=False, *, float? scale=None, bool enable_gqa=False) -> Tensor")
      .decomposition([](const TracedCall& call) { return std::vector{attention(call)}; })
      .random()
      .samples(sample_attention);
}

}  // namespace shardsim::ops::decomposed
