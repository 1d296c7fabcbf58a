// The fused attention ops that PyTorch picks by device, with their backward passes. They are one computation, and
// differ in their arguments and in how their results lie in memory.

#include <algorithm>
#include <cmath>
#include <string>

#include "ops/nn/attention_kernel.hpp"
#include "ops/nn/families.hpp"
#include "ops/nn/support.hpp"
#include "ops/structure/memory_format.hpp"
#include "ops/structure/share.hpp"
#include "ops/structure/support.hpp"

namespace shardsim::ops::nn {
namespace {

using structure::Share;

enum Dim { kBatch, kHeads, kPositions, kWidth };
enum class Backend : uint8_t { cpu, flash, efficient, cudnn, overrideable };

/// The efficient kernel keeps the log sums of whole tiles of this many queries.
constexpr int64_t kEfficientTile = 32;

const char* bias_name(const Call& call) { return call.has("attn_mask") ? "attn_mask" : "attn_bias"; }
const char* grad_name(const Call& call) { return call.has("grad_out_") ? "grad_out_" : "grad_out"; }
bool is_backward(const Call& call) { return call.has("out"); }
Tensor bias_of(const Call& call) { return call.has(bias_name(call)) ? call.tensor(bias_name(call)) : Tensor(); }

Shape scores_shape(const Call& call) {
  return structure::with_size(call.tensor("query").shape(), kWidth, call.tensor("key").size(kPositions));
}

Shape output_shape(const Call& call) {
  return structure::with_size(call.tensor("query").shape(), kWidth, call.tensor("value").size(kWidth));
}

void check_inputs(const Call& call) {
  const Tensor query = call.tensor("query");
  require_floating(call, "query");
  for (const char* name : {"query", "key", "value"}) {
    require_dtype(call, name, query.dtype());
    if (call.tensor(name).ndim() != 4) {
      refuse("{} is {}, but must have 4 dims: batch, heads, positions and width", name, describe(call.tensor(name)));
    }
  }
  const int64_t heads = query.size(kHeads);
  const int64_t groups = call.tensor("key").size(kHeads);
  const int64_t keys = call.tensor("key").size(kPositions);
  require_shape(call, "key", {query.size(kBatch), groups, keys, query.size(kWidth)});
  require_shape(call, "value", {query.size(kBatch), groups, keys, call.tensor("value").size(kWidth)});
  if (heads > 0 && (groups == 0 || heads % groups != 0)) {
    refuse("key has {} heads, which must divide the query's {}", groups, heads);
  }
  if (const Tensor bias = bias_of(call); bias.defined()) {
    require_floating(call, bias_name(call));
    structure::check_broadcasts_to(bias_name(call), bias.shape(), scores_shape(call));
  }
  const double dropout = call.real("dropout_p");
  if (std::isnan(dropout) || dropout < 0 || dropout > 1) refuse("dropout_p is {}, but must be from 0 to 1", dropout);
  if (call.flag("return_debug_mask")) refuse("return_debug_mask is True, but shardsim keeps no debug mask");
}

/// `[batch, heads, positions, ...]`, with the heads inside the positions in memory.
Tensor heads_inside(Shape shape, DType dtype) {
  std::swap(shape[kHeads], shape[kPositions]);
  return Tensor::meta(shape, dtype).transpose(kHeads, kPositions);
}

Shape log_sums_shape(const Shape& query, Backend backend) {
  Shape shape = {query[kBatch], query[kHeads], query[kPositions]};
  if (backend == Backend::efficient) shape.back() = ceil_div(shape.back(), kEfficientTile) * kEfficientTile;
  if (backend == Backend::cudnn) shape.push_back(1);
  return shape;
}

/// The entries of the log sums that belong to queries.
Tensor used_log_sums(const Tensor& log_sums, int64_t queries) {
  return (log_sums.ndim() == 4 ? log_sums.select(kWidth, 0) : log_sums).narrow(kPositions, 0, queries);
}

/// The results after the output and the log sums. They only carry a device's state to its backward pass, so here the
/// tensors hold zeros and the sizes are `None`.
Tensors state_results(Backend backend, DType dtype) {
  const Tensor word = Tensor::meta({}, DType::int64);
  if (backend == Backend::cpu) return {};
  if (backend == Backend::efficient) return {word, word};
  if (backend == Backend::flash)
    return {{}, {}, {}, {}, Tensor::meta({2}, DType::int64), word, Tensor::meta({0}, dtype)};
  return {{}, {}, {}, {}, word, word, {}};
}

Tensors forward_shapes(const Call& call, Backend backend) {
  check_inputs(call);
  const Tensor query = call.tensor("query");
  const Shape shape = output_shape(call);
  const bool heads_first = query.strides()[kHeads] >= query.strides()[kPositions];
  Tensor output = heads_first && backend != Backend::efficient ? Tensor::meta(shape, query.dtype())
                                                               : heads_inside(shape, query.dtype());
  if (shape == query.shape() && backend != Backend::efficient) output = structure::meta_like(query, query.dtype());

  Shape sums = log_sums_shape(shape, backend);
  if (backend == Backend::efficient && !call.flag("compute_log_sumexp")) sums.back() = 0;
  const DType wide = compute_dtype(query.dtype());
  Tensors results = state_results(backend, query.dtype());
  results.insert(results.begin(),
                 {output, backend == Backend::cpu ? heads_inside(sums, wide) : Tensor::meta(sums, wide)});
  return results;
}

bool wants_bias_gradient(const Call& call) {
  if (!call.has("grad_input_mask")) return false;
  const Values& wanted = call.value("grad_input_mask").items();
  if (wanted.size() != 4) refuse("grad_input_mask has {} entries, but must have 4", wanted.size());
  return wanted[3].number().to_bool() && call.has("attn_bias");
}

Tensors backward_shapes(const Call& call, Backend backend) {
  check_inputs(call);
  for (const char* name : {grad_name(call), "out", "logsumexp"}) require_floating(call, name);
  for (const char* name : {grad_name(call), "out"}) require_shape(call, name, output_shape(call));
  require_shape(call, "logsumexp", log_sums_shape(call.tensor("query").shape(), backend));
  Tensors gradients;
  for (const char* name : {"query", "key", "value"}) {
    const Tensor input = call.tensor(name);
    const bool follows_input = backend != Backend::cpu && backend != Backend::efficient;
    gradients.push_back(follows_input ? structure::meta_like(input, input.dtype())
                                      : heads_inside(input.shape(), input.dtype()));
  }
  if (call.has("grad_input_mask")) {
    const Tensor bias = bias_of(call);
    gradients.push_back(wants_bias_gradient(call) ? Tensor::meta(bias.shape(), bias.dtype()) : Tensor());
  }
  return gradients;
}

Attention attention_of(const Share& share, Backend backend) {
  const Call& call = share.call;
  const Tensor query = share.global.tensor("query");
  const Tensor key = share.global.tensor("key");
  Attention attention;
  attention.query = call.tensor("query");
  attention.key = call.tensor("key");
  attention.value = call.tensor("value");
  attention.bias = bias_of(call);
  attention.scale = call.has("scale") ? call.real("scale") : 1 / std::sqrt(static_cast<double>(query.size(kWidth)));
  attention.dropout = call.real("dropout_p");
  // The flash kernel lines the last query up with the last key; the others, the first with the first.
  if (call.flag("is_causal")) {
    attention.causal_reach = backend == Backend::flash ? key.size(kPositions) - query.size(kPositions) : 0;
  }
  const Layout held = share.held("query");
  attention.positions = list_indices(held[kPositions]);
  const std::vector<int64_t> groups = list_indices(share.held("key")[kHeads]);
  for (const int64_t head : list_indices(held[kHeads])) {
    const int64_t group = head / (query.size(kHeads) / key.size(kHeads));
    const auto found = std::lower_bound(groups.begin(), groups.end(), group);
    if (found == groups.end() || *found != group) refuse("head {} of the query lacks its head of the key", head);
    attention.key_heads.push_back(found - groups.begin());
  }
  return attention;
}

Tensors forward(const Share& share, Backend backend) {
  const Attention attention = attention_of(share, backend);
  const Tensors computed = attention.forward();
  const DType dtype = attention.query.dtype();
  Shape shape = log_sums_shape(attention.query.shape(), backend);
  const bool omitted = backend == Backend::efficient && !share.call.flag("compute_log_sumexp");
  if (omitted) shape.back() = 0;
  const Tensor log_sums = Tensor::zeros(shape, computed[1].dtype());
  if (!omitted) used_log_sums(log_sums, attention.query.size(kPositions)).copy_from(computed[1]);

  Tensors results = {computed[0].to(dtype), log_sums};
  for (const Tensor& state : state_results(backend, dtype)) {
    results.push_back(state.defined() ? Tensor::zeros(state.shape(), state.dtype()) : state);
  }
  return results;
}

Tensors backward(const Share& share, Backend backend) {
  const Call& call = share.call;
  const Attention attention = attention_of(share, backend);
  const Tensor log_sums = used_log_sums(call.tensor("logsumexp"), attention.query.size(kPositions));
  Tensors gradients =
      attention.backward(call.tensor(grad_name(call)), call.tensor("out"), log_sums, wants_bias_gradient(call));
  for (size_t i = 0; i < 3; ++i) gradients[i] = gradients[i].to(attention.query.dtype());
  if (gradients[3].defined()) gradients[3] = gradients[3].to(attention.bias.dtype());
  gradients.resize(call.has("grad_input_mask") ? 4 : 3);
  return gradients;
}

/// Cuts the queries along `dim`, and the keys and values as `keys` says. The gradient of what stays whole is pending.
void cut_queries(RuleSet& rules, int dim, const Placement& keys) {
  const Call& call = rules.call();
  const Placement cut = Placement::shard(dim);
  const Placement bias = call.has(bias_name(call))
                             ? structure::broadcast_shard(bias_of(call).shape(), scores_shape(call), dim)
                             : kReplicate;
  Placements outputs = {cut, cut};
  if (is_backward(call)) {
    const auto gradient = [](const Placement& input) { return input.is_shard() ? input : kPendingSum; };
    outputs = {cut, gradient(keys), gradient(keys), gradient(bias)};
  }
  outputs.resize(rules.outputs().size(), kReplicate);
  rules.add({{"query", cut},
             {"key", keys},
             {"value", keys},
             {bias_name(call), bias},
             {grad_name(call), cut},
             {"out", cut},
             {"logsumexp", cut}},
            outputs);
}

void attention_rules(RuleSet& rules, Backend backend) {
  const Call& call = rules.call();
  cut_queries(rules, kBatch, Placement::shard(kBatch));
  cut_queries(rules, kHeads, Placement::shard(kHeads));
  if (call.tensor("key").size(kHeads) != call.tensor("query").size(kHeads)) cut_queries(rules, kHeads, kReplicate);
  // Padded log sums would be cut elsewhere than their queries.
  if (backend != Backend::efficient) cut_queries(rules, kPositions, kReplicate);
  if (is_backward(call)) {
    rules.linear({grad_name(call)});
    return;
  }
  for (const Placement& linear : {Placement::shard(kWidth), kPendingLinear[0], kPendingLinear[1]}) {
    Placements outputs(rules.outputs().size(), kReplicate);
    outputs[0] = linear;
    rules.add({{"value", linear}}, outputs);
  }
}

/// With grouped queries, each rank must hold the key's head for each of its query's heads.
bool keeps_groups_together(const Query& query, const Strategy& strategy) {
  const int64_t groups = query.call.tensor("key").size(kHeads);
  if (groups == query.call.tensor("query").size(kHeads)) return true;
  const Placements& of_query = strategy.inputs[query.call.slot("query")];
  const Placements& of_key = strategy.inputs[query.call.slot("key")];
  bool query_cut_alone = false;
  for (size_t axis = 0; axis < of_key.size(); ++axis) {
    if (of_key[axis].is_shard(kHeads) && query_cut_alone) return false;
    query_cut_alone = query_cut_alone || (of_query[axis].is_shard(kHeads) && !of_key[axis].is_shard(kHeads));
  }
  return cuts_whole_groups(query.mesh, of_key, kHeads, groups);
}

/// Draws each argument by its name, since the schemas order them differently.
SampledArguments sample_attention(Sampler& s, const Schema& schema, Backend backend) {
  const int64_t groups = s.integer(1, 4);
  const Shape query = {s.integer(1, 3), groups * (s.chance(0.4) ? 2 : 1), s.integer(1, 5), s.integer(1, 3)};
  const Shape key = {query[kBatch], groups, s.integer(1, 4), query[kWidth]};
  const Shape scores = structure::with_size(query, kWidth, key[kPositions]);
  const DType dtype = s.floating();
  const Domain moderate = Domain::between(-1, 1);
  const auto draw = [&](const Parameter& argument) -> Value {
    const std::string& name = argument.name;
    if (name == "query" || name == "out") return s.tensor(query, dtype, moderate);
    if (name == "key" || name == "value") return s.tensor(key, dtype, moderate);
    if (name.starts_with("grad_out")) return s.tensor(query, dtype);
    if (name == "logsumexp")
      return s.tensor(log_sums_shape(query, backend), compute_dtype(dtype), Domain::between(1, 3));
    if (name.starts_with("attn_")) {
      Shape shape = scores;
      for (const int dim : {kBatch, kHeads, kPositions}) shape[dim] = s.chance(0.4) ? 1 : shape[dim];
      return sample_optional(s, shape, dtype, moderate);
    }
    if (name.starts_with("philox")) return s.tensor({}, DType::int64);
    if (name == "dropout_p") return backend != Backend::cpu && s.chance(0.3) ? 0.25 : 0.0;
    if (name == "scale") return s.chance() ? Value() : Value(0.5);
    if (name == "grad_input_mask") return Value::list({true, true, true, s.chance()});
    if (name == "is_causal" || name == "compute_log_sumexp") return s.chance();
    return argument.default_value.value_or(Value());
  };
  SampledArguments sampled;
  for (const Parameter& argument : schema.arguments) sampled.keywords.emplace_back(argument.name, draw(argument));
  return sampled;
}

void define_pass(Registry& registry, Backend backend, const std::string& schema,
                 Tensors (*shapes)(const Call&, Backend), Tensors (*step)(const Share&, Backend)) {
  registry.define(schema)
      .shapes([=](const Call& call) { return shapes(call, backend); })
      .kernel([=](const Call& call) { return step(Share(call), backend); })
      .local_step([=](const LocalCall& local) { return step(Share(local), backend); })
      .rules([=](RuleSet& rules) { attention_rules(rules, backend); })
      .admits(keeps_groups_together)
      .samples([=](Sampler& s) { return sample_attention(s, parse_schema(schema), backend); });
}

}  // namespace

void register_fused_attention(Registry& registry) {
  const auto define = [&](Backend backend, const std::string& name, const std::string& forward_rest,
                          const std::string& backward_rest) {
    const std::string start = "aten::_scaled_dot_product_" + name;
    const std::string inputs = "Tensor query, Tensor key, Tensor value, ";
    const std::string grad = backend == Backend::efficient ? "grad_out_" : "grad_out";
    define_pass(registry, backend, start + "(" + inputs + forward_rest, forward_shapes, forward);
    define_pass(registry, backend, start + "_backward(Tensor " + grad + ", " + inputs + backward_rest, backward_shapes,
                backward);
  };
  // Some of these are not optional in ATen's schemas, yet `None` in its calls.
  const std::string sequences = "Tensor? cum_seq_q, Tensor? cum_seq_k, SymInt? max_q, SymInt? max_k, ";
  const std::string seeds = "Tensor philox_seed, Tensor philox_offset, ";
  const std::string saved = "Tensor out, Tensor logsumexp, ";
  const std::string options = "float dropout_p=0., bool is_causal=False, ";
  const std::string given_options = "float dropout_p, bool is_causal, ";
  const std::string scale = "*, float? scale=None) -> ";
  const std::string long_results = "bool return_debug_mask=False, " + scale +
                                   "(Tensor output, Tensor logsumexp, Tensor cum_seq_q, Tensor cum_seq_k, "
                                   "SymInt max_q, SymInt max_k, ";
  const std::string debug_mask = "Tensor debug_attn_mask)";
  const std::string gradients = "(Tensor grad_query, Tensor grad_key, Tensor grad_value";
  const std::string cpu_keywords = "*, Tensor? attn_mask=None, float? scale=None) -> ";

  define(Backend::cpu, "flash_attention_for_cpu", options + cpu_keywords + "(Tensor output, Tensor logsumexp)",
         saved + given_options + cpu_keywords + gradients + ")");
  define(Backend::flash, "flash_attention", options + long_results + "Tensor rng_state, Tensor unused, " + debug_mask,
         saved + sequences + given_options + seeds + scale + gradients + ")");
  define(Backend::efficient, "efficient_attention",
         "Tensor? attn_bias, bool compute_log_sumexp, " + options + scale +
             "(Tensor output, Tensor log_sumexp, Tensor philox_seed, Tensor philox_offset)",
         "Tensor? attn_bias, " + saved + seeds + "float dropout_p, bool[4] grad_input_mask, bool is_causal=False, " +
             scale + "(Tensor, Tensor, Tensor, Tensor)");
  define(Backend::cudnn, "cudnn_attention",
         "Tensor? attn_bias, bool compute_log_sumexp, " + options + long_results + seeds + debug_mask,
         saved + seeds + "Tensor? attn_bias, " + sequences + given_options + scale + "(Tensor, Tensor, Tensor)");
  define(Backend::overrideable, "fused_attention_overrideable",
         "Tensor? attn_bias=None, " + options + long_results + seeds + debug_mask,
         "Tensor? attn_bias, bool[4] grad_input_mask, " + saved + sequences + given_options + seeds + scale +
             gradients + ", Tensor grad_attn_bias)");
}

}  // namespace shardsim::ops::nn
