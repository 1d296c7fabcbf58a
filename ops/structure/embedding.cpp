// Table look-ups and their gradient.

#include <algorithm>
#include <span>

#include "ops/structure/addressing.hpp"
#include "ops/structure/structure.hpp"
#include "ops/structure/support.hpp"

namespace shardsim::ops::structure {
namespace {

Shape looked_up_shape(const Tensor& indices, int64_t columns) {
  Shape shape(indices.shape().size() + 1, columns);
  std::copy(indices.shape().begin(), indices.shape().end(), shape.begin());
  return shape;
}

Tensors embedding_shapes(const Call& call) {
  const Tensor weight = call.tensor("weight");
  if (weight.ndim() != 2) refuse("weight has shape {}, but must be a matrix", to_string(weight.shape()));
  check_index_dtype(call.tensor("indices"));
  return {Tensor::meta(looked_up_shape(call.tensor("indices"), weight.size(1)), weight.dtype())};
}

/// Rows that other ranks hold come out as zeros, so a `MaskP` result needs no mask later.
Tensor embedding(const Share& share) {
  const Tensor& weight = share.call.tensors()[0];
  const Tensor& indices = share.call.tensors()[1];
  const Addresses rows = slices_at(weight, {share, "weight", 0}, indices);
  return read_at(weight, rows).reshape(looked_up_shape(indices, weight.size(1)));
}

void embedding_rules(RuleSet& rules) {
  shards_stay(rules, "indices");
  shards_follow(rules, "weight", {-1, rules.call().tensor("indices").ndim()});
  rules.add({{"weight", Placement::shard(0)}}, {Placement::mask_partial()});
  rules.moves({"weight"});
}

Tensors backward_shapes(const Call& call) {
  const Tensor grad = call.tensor("grad_output");
  const Tensor indices = call.tensor("indices");
  check_index_dtype(indices);
  if (grad.ndim() == 0 || grad.numel() != multiply_sizes(indices.numel(), grad.size(-1))) {
    refuse("grad_output has shape {}, but needs one row for each of {} indices", to_string(grad.shape()),
           indices.numel());
  }
  if (call.flag("scale_grad_by_freq") && !is_floating(grad.dtype())) {
    refuse("grad_output is {}, but scale_grad_by_freq needs floats", to_string(grad.dtype()));
  }
  return {Tensor::meta({call.integer("num_weights"), grad.size(-1)}, grad.dtype())};
}

/// The rows of the table that receive a gradient: those that `indices` name, but for the padding row.
Addresses gradient_rows(const Tensor& table, const Tensor& indices, int64_t padding) {
  const std::vector<int64_t> given = indices.to_integers();
  const bool outside_table = padding < 0 || padding >= table.size(0);
  std::vector<int64_t> rows = given;
  if (outside_table) std::replace(rows.begin(), rows.end(), padding, int64_t{0});
  const Addresses addresses = slices_at(table, {0, table.size(0)}, Tensor::of_integers({indices.numel()}, rows));
  for (size_t i = 0; i < given.size(); ++i) {
    if (given[i] == padding) addresses.offsets.data<int64_t>()[i] = kAbsent;
  }
  return addresses;
}

/// `table` with each row divided by how often `indices` name it.
Tensor scale_by_frequency(const Tensor& table, const Tensor& indices, int64_t padding) {
  const Tensor counts = Tensor::zeros({table.size(0), 1}, DType::float64);
  combine_at(counts, gradient_rows(counts, indices, padding), Tensor::of({}, {1}), Reduction::sum);
  for (double& count : std::span(counts.data<double>(), static_cast<size_t>(counts.numel()))) {
    count = 1 / std::max(count, 1.0);
  }
  return scaled(table, counts);
}

/// With `scale_grad_by_freq` every rank has all the indices, to count them, and adds its own rows.
Tensor embedding_backward(const Share& share) {
  const Tensor grad = share.call.tensor("grad_output");
  const Tensor all_indices = share.call.tensor("indices");
  const int64_t padding = share.call.integer("padding_idx");
  const bool by_frequency = share.call.flag("scale_grad_by_freq");

  Tensor indices = all_indices;
  if (by_frequency && grad.shape() != share.global.tensor("grad_output").shape()) {
    Layout batch = share.held("grad_output");
    batch.pop_back();
    indices = take_piece(all_indices, batch);
  }
  const Tensor table = Tensor::zeros({share.call.integer("num_weights"), grad.size(-1)}, compute_dtype(grad.dtype()));
  combine_at(table, gradient_rows(table, indices, padding), grad.reshape({indices.numel(), grad.size(-1)}),
             Reduction::sum);
  return (by_frequency ? scale_by_frequency(table, all_indices, padding) : table).to(grad.dtype());
}

void backward_rules(RuleSet& rules) {
  const Tensor grad = rules.call().tensor("grad_output");
  const Tensor indices = rules.call().tensor("indices");
  rules.linear({"grad_output"});
  if (grad.shape() != looked_up_shape(indices, grad.size(-1))) return;
  rules.add({{"grad_output", Placement::shard(indices.ndim())}}, {Placement::shard(1)});
  for (int dim = 0; dim < indices.ndim(); ++dim) {
    const Placement batch = Placement::shard(dim);
    rules.add({{"grad_output", batch}, {"indices", rules.call().flag("scale_grad_by_freq") ? kReplicated : batch}},
              {kPendingSum});
  }
}

SampledArguments sample_embedding(Sampler& sampler) {
  const Shape table = sampler.shape(2, 2);
  return {{sampler.tensor(table, sampler.numeric()), sampler.indices(sampler.shape(0, 2), table[0]),
           sampler.integer(-1, table[0] - 1)}};
}

SampledArguments sample_backward(Sampler& sampler) {
  const Shape grad = sampler.shape(1, 3);
  const int64_t rows = sampler.size();
  return {{sampler.tensor(grad, sampler.floating()), sampler.indices({grad.begin(), grad.end() - 1}, rows), rows,
           sampler.integer(-1, rows - 1), sampler.chance(0.3)}};
}

}  // namespace

void register_embedding(Registry& registry) {
  define_by_share(registry,
                  "aten::embedding(Tensor weight, Tensor indices, SymInt padding_idx=-1, "
                  "bool scale_grad_by_freq=False, bool sparse=False) -> Tensor",
                  embedding_shapes, embedding)
      .rules(embedding_rules)
      .cache_key({.from_position = 5})  // The last three arguments concern only the gradient.
      .no_accumulation()
      .takes_any_dtype()
      .samples(sample_embedding);
  define_by_share(registry,
                  "aten::embedding_dense_backward(Tensor grad_output, Tensor indices, SymInt num_weights, "
                  "SymInt padding_idx, bool scale_grad_by_freq) -> Tensor",
                  backward_shapes, embedding_backward)
      .rules(backward_rules)
      .samples(sample_backward);
}

}  // namespace shardsim::ops::structure
