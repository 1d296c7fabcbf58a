// Ops that copy elements to other positions, or blank some of them.

#include <algorithm>
#include <cstring>

#include "ops/structure/memory_format.hpp"
#include "ops/structure/share.hpp"
#include "ops/structure/structure.hpp"
#include "ops/structure/support.hpp"

namespace shardsim::ops::structure {
namespace {

/// `cat` passes over tensors of shape [0], which once were the only empty ones.
bool is_legacy_empty(const Tensor& tensor) { return tensor.ndim() == 1 && tensor.numel() == 0; }

Tensor joined_meta(const Tensors& parts, int64_t given_dim, DType dtype) {
  const auto first = std::find_if_not(parts.begin(), parts.end(), is_legacy_empty);
  if (first == parts.end()) return Tensor::meta({0}, dtype);
  const int dim = wrap_dim(given_dim, first->ndim());
  Constant format = nearest_format(*first);
  int64_t total = 0;
  for (size_t i = 0; i < parts.size(); ++i) {
    const Tensor& part = parts[i];
    if (part.ndim() == 0) refuse("tensor {} is 0-d, so it has no dim to be joined along", i);
    if (nearest_format(part) != format) format = Constant::contiguous_format;
    if (is_legacy_empty(part)) continue;
    if (part.ndim() != first->ndim() || with_size(part.shape(), dim, first->size(dim)) != first->shape()) {
      refuse("tensor {} has shape {}, but may differ from {} only in dim {}", i, to_string(part.shape()),
             to_string(first->shape()), dim);
    }
    total = add_sizes(total, part.size(dim));
  }
  return meta_in_format(with_size(first->shape(), dim, total), dtype, format);
}

void join_into(const Tensor& joined, const Tensors& parts, int64_t dim) {
  int64_t start = 0;
  for (const Tensor& part : parts) {
    if (part.numel() == 0) continue;
    joined.narrow(dim, start, part.size(dim)).copy_from(part);
    start += part.size(dim);
  }
}

DType joined_dtype(const Call& call) {
  if (call.tensors().empty()) refuse("the list of tensors is empty");
  return result_type(call, {"tensors"});
}

Tensors cat_shapes(const Call& call) { return {joined_meta(call.tensors(), call.integer("dim"), joined_dtype(call))}; }

/// The joined dim can stay sharded only if one tensor supplies all of it.
void cat_rules(RuleSet& rules) {
  const Tensors& parts = rules.call().tensors();
  const Tensor& joined = rules.outputs().front();
  for (int dim = 0; dim < joined.ndim(); ++dim) {
    const bool spans_dim = std::all_of(parts.begin(), parts.end(), [&](const Tensor& part) {
      return is_legacy_empty(part) || part.size(dim) == 0 || part.size(dim) == joined.size(dim);
    });
    if (!spans_dim) continue;
    Rule rule{.outputs = {Placement::shard(dim)}, .any_shard_kind = true};
    for (const Tensor& part : parts) rule.inputs.push_back(dim < part.ndim() ? Placement::shard(dim) : kReplicated);
    rules.add(std::move(rule));
  }
  rules.moves({"tensors"});
}

Tensors unsqueezed_parts(const Call& call) {
  Tensors parts;
  for (const Tensor& part : call.tensors()) parts.push_back(part.unsqueeze(call.integer("dim")));
  return parts;
}

Tensors stack_shapes(const Call& call) {
  const DType dtype = joined_dtype(call);
  const Tensors& parts = call.tensors();
  for (size_t i = 1; i < parts.size(); ++i) {
    if (parts[i].shape() != parts[0].shape()) {
      refuse("tensor {} has shape {}, but tensor 0 has {}", i, to_string(parts[i].shape()),
             to_string(parts[0].shape()));
    }
  }
  const int dim = wrap_dim(call.integer("dim"), parts[0].ndim() + 1);
  if (dim == parts[0].ndim()) return {joined_meta(unsqueezed_parts(call), dim, dtype)};
  // ATen joins along the existing dim and splits it, which decides the strides.
  Shape shape = parts[0].shape();
  shape.insert(shape.begin() + dim, std::ssize(parts));
  return {joined_meta(parts, dim, dtype).reshape(shape)};
}

void stack_rules(RuleSet& rules) {
  const int ndim = rules.outputs().front().ndim();
  const int added = wrap_dim(rules.call().integer("dim"), ndim);
  Shape dims;
  for (int dim = 0; dim < ndim; ++dim) {
    if (dim != added) dims.push_back(dim);
  }
  shards_follow(rules, "tensors", dims);
  rules.moves({"tensors"});
}

/// `self` with leading dims of size 1, so that it has one for each repeat count.
Tensor tile_of(const Call& call) {
  Tensor tile = call.tensor("self");
  const Shape repeats = call.integers("repeats");
  if (std::ssize(repeats) < tile.ndim()) {
    refuse("repeats is {}, but needs a count for each of {} dims", to_string(repeats), tile.ndim());
  }
  while (tile.ndim() < std::ssize(repeats)) tile = tile.unsqueeze(0);
  return tile;
}

Tensors repeat_shapes(const Call& call) {
  const Tensor tile = tile_of(call);
  Shape shape = call.integers("repeats");
  for (int dim = 0; dim < tile.ndim(); ++dim) {
    if (shape[dim] < 0) refuse("a repeat count is {}, but none may be negative", shape[dim]);
    shape[dim] = multiply_sizes(shape[dim], tile.size(dim));
  }
  return {Tensor::meta(shape, tile.dtype())};
}

/// Reads `self` through a view with a broadcast dim before each of its own.
void fill_repeat(const Call& call, const Tensors& out) {
  if (out[0].numel() == 0) return;
  const Tensor tile = tile_of(call);
  const Shape repeats = call.integers("repeats");
  Shape shape;
  Shape strides;
  const auto add_dim = [&](int64_t size, int64_t stride) {
    if (size == 1) return;
    shape.push_back(size);
    strides.push_back(stride);
  };
  for (int dim = 0; dim < tile.ndim(); ++dim) {
    add_dim(repeats[dim], 0);
    add_dim(tile.size(dim), tile.strides()[dim]);
  }
  out[0].reshape(shape).copy_from(tile.as_strided(shape, strides));
}

/// A rank that repeats its shard k times holds its part of each of k copies, which is `_S(d, k)`.
void repeat_rules(RuleSet& rules) {
  const Shape repeats = rules.call().integers("repeats");
  const int ndim = rules.call().tensor("self").ndim();
  for (int dim = 0; dim < ndim; ++dim) {
    const int result_dim = dim + static_cast<int>(repeats.size()) - ndim;
    const int64_t copies = std::max<int64_t>(repeats[result_dim], 1);
    rules.add({{"self", Placement::shard(dim)}}, {Placement::shard(result_dim, copies)});
    if (copies > 1) rules.plain_shards();
  }
  rules.moves({"self"});
}

/// Swaps the two parts of each rolled dim by joining them anew, which also decides the strides.
/// Without `dims`, the flattened tensor rolls.
Tensors roll(const Call& call) {
  const Tensor self = call.tensor("self");
  const Shape shifts = call.integers("shifts");
  const bool flat = call.integers("dims").empty();
  const Shape dims = flat ? Shape{0} : call.integers("dims");
  if (shifts.size() != dims.size()) {
    refuse("shifts {} do not pair with dims {}", to_string(shifts), to_string(call.integers("dims")));
  }
  if (self.numel() == 0) return {self.clone()};
  Tensor rolled = flat ? self.reshape({self.numel()}) : self;
  if (rolled.ndim() == 0) refuse("a 0-d tensor has no dim to roll");
  for (size_t i = 0; i < dims.size(); ++i) {
    const int64_t size = rolled.size(dims[i]);
    const int64_t first = (size - shifts[i] % size) % size;
    const Tensors parts = {rolled.narrow(dims[i], first, size - first), rolled.narrow(dims[i], 0, first)};
    rolled = self.is_meta() ? joined_meta(parts, dims[i], self.dtype()) : Tensor::empty(rolled.shape(), self.dtype());
    join_into(rolled, parts, dims[i]);
  }
  return {rolled.reshape(self.shape())};
}

void roll_rules(RuleSet& rules) {
  const Tensor self = rules.call().tensor("self");
  Shape rolled = rules.call().integers("dims");
  if (!rolled.empty() && self.numel() > 0) {
    for (int64_t& dim : rolled) dim = wrap_dim(dim, self.ndim());
    shards_stay(rules, "self", rolled);
  }
  rules.moves({"self"});
}

/// Reversing a dim of size 1 changes nothing.
Shape flipped_dims(const Call& call) {
  const Tensor self = call.tensor("self");
  Shape dims = distinct_dims(call.integers("dims"), self.ndim());
  std::erase_if(dims, [&](int64_t dim) { return self.size(dim) <= 1; });
  return dims;
}

Tensors flip_shapes(const Call& call) {
  flipped_dims(call);  // Refuses bad arguments.
  return {meta_like(call.tensor("self"), call.tensor("self").dtype())};
}

void fill_flip(const Call& call, const Tensors& out) {
  const Tensor self = call.tensor("self");
  Shape strides = self.strides();
  int64_t last = 0;
  for (const int64_t dim : flipped_dims(call)) {
    last += (self.size(dim) - 1) * strides[dim];
    strides[dim] = -strides[dim];
  }
  out[0].copy_from(self.as_strided(self.shape(), strides, last));
}

/// What `constant_pad_nd` adds before and after one dim. A negative amount crops.
struct Padding {
  int dim;
  int64_t before;
  int64_t after;
};

std::vector<Padding> paddings(const Call& call) {
  const Shape pad = call.integers("pad");
  const int ndim = call.tensor("self").ndim();
  if (pad.size() % 2 != 0 || std::ssize(pad) > 2 * ndim) {
    refuse("pad is {}, but must hold a pair for each of up to {} dims", to_string(pad), ndim);
  }
  std::vector<Padding> all;
  for (size_t i = 0; i < pad.size(); i += 2) {
    if (pad[i] != 0 || pad[i + 1] != 0) all.push_back({ndim - 1 - static_cast<int>(i / 2), pad[i], pad[i + 1]});
  }
  return all;
}

bool only_crops(const Call& call) {
  const Shape pad = call.integers("pad");
  return std::all_of(pad.begin(), pad.end(), [](int64_t amount) { return amount <= 0; });
}

/// What is left of `self` after the negative amounts.
Tensor cropped_self(const Call& call) {
  Tensor cropped = call.tensor("self");
  for (const auto& [dim, before, after] : paddings(call)) {
    const int64_t size = cropped.size(dim);
    const int64_t left = add_sizes(size + std::min<int64_t>(before, 0), std::min<int64_t>(after, 0));
    if (left < 0) refuse("padding by {} and {} crops more than dim {} of size {} holds", before, after, dim, size);
    cropped = cropped.narrow(dim, -std::min<int64_t>(before, 0), left);
  }
  return cropped;
}

Tensors pad_shapes(const Call& call) {
  const Tensor self = call.tensor("self");
  const Tensor cropped = cropped_self(call);
  if (only_crops(call)) return {meta_like(cropped, self.dtype())};
  Shape shape = self.shape();
  for (const auto& [dim, before, after] : paddings(call)) shape[dim] = add_sizes(add_sizes(shape[dim], before), after);
  const Tensor padded = meta_in_format(shape, self.dtype(), nearest_format(self));
  check_fill_value(call, "value", padded);
  return {padded};
}

void fill_pad(const Call& call, const Tensors& out) {
  const Tensor cropped = cropped_self(call);
  if (!only_crops(call)) out[0].fill(call.scalar("value"));
  Tensor inside = out[0];
  for (const Padding& padding : paddings(call)) {
    inside = inside.narrow(padding.dim, std::max<int64_t>(padding.before, 0), cropped.size(padding.dim));
  }
  inside.copy_from(cropped);
}

void pad_rules(RuleSet& rules) {
  Shape padded;
  for (const Padding& padding : paddings(rules.call())) padded.push_back(padding.dim);
  shards_stay(rules, "self", padded);
  if (only_crops(rules.call())) {
    rules.moves({"self"});
  } else {
    rules.moves({"self"}, rules.call().scalar("value"));
  }
}

Tensors triangle_shapes(const Call& call) {
  const Tensor self = call.tensor("self");
  if (self.ndim() < 2) refuse("self has shape {}, but needs at least 2 dims", to_string(self.shape()));
  return {Tensor::meta(self.shape(), self.dtype())};
}

/// Zeroes each row on one side of the diagonal, which it finds by global rows and columns.
Tensor triangle(const Share& share, bool lower) {
  Tensor result = share.call.tensor("self").clone();
  if (result.numel() == 0) return result;
  const Layout held = share.held("self");
  const Shape rows = list_indices(held[held.size() - 2]);
  const Shape columns = list_indices(held.back());
  const int64_t diagonal = share.call.integer("diagonal");
  const int64_t item = item_size(result.dtype());
  const int64_t row_bytes = std::ssize(columns) * item;
  for (int64_t i = 0; i < result.numel() / std::ssize(columns); ++i) {
    const int64_t row = rows[i % std::ssize(rows)];
    const auto border = std::partition_point(columns.begin(), columns.end(), [&](int64_t column) {
      return lower ? column - row <= diagonal : column - row < diagonal;
    });
    const int64_t left_bytes = (border - columns.begin()) * item;
    std::memset(result.data() + i * row_bytes + (lower ? left_bytes : 0), 0,
                static_cast<size_t>(lower ? row_bytes - left_bytes : left_bytes));
  }
  return result;
}

SampledArguments sample_join(Sampler& sampler, bool stacking) {
  Shape shape = sampler.shape(stacking ? 0 : 1, 3);
  const int64_t dim = sampler.dim(shape.size() + (stacking ? 1 : 0));
  const DType dtype = sampler.any_dtype();
  Values parts;
  for (int64_t left = sampler.integer(1, 3); left > 0; --left) {
    if (!stacking) shape[wrap_dim(dim, std::ssize(shape))] = sampler.size();
    const bool legacy = !stacking && sampler.chance(0.1);
    parts.push_back(sampler.tensor(legacy ? Shape{0} : shape, sampler.chance(0.15) ? sampler.any_dtype() : dtype));
  }
  return {{Value::list(parts), dim}};
}

Shape sample_integers(Sampler& sampler, size_t count, int64_t low, int64_t high) {
  Shape integers(count);
  for (int64_t& integer : integers) integer = sampler.integer(low, high);
  return integers;
}

SampledArguments sample_repeat(Sampler& sampler) {
  const Shape shape = sampler.shape(0, 2);
  const size_t counts = shape.size() + (sampler.chance() ? 1 : 0);
  return {{sampler.tensor(shape, sampler.any_dtype()), sample_integers(sampler, counts, 1, 3)}};
}

SampledArguments sample_roll(Sampler& sampler) {
  const Shape shape = sampler.shape(1, 3);
  const Shape dims = sampler.chance(0.2) ? Shape{} : sampler.dims(shape.size());
  const Shape shifts = sample_integers(sampler, std::max<size_t>(dims.size(), 1), -8, 8);
  return {{sampler.tensor(shape, sampler.any_dtype()), shifts, dims}};
}

SampledArguments sample_flip(Sampler& sampler) {
  const Shape shape = sampler.shape(0, 4);
  return {{sampler.tensor(shape, sampler.any_dtype()), sampler.dims(shape.size())}};
}

SampledArguments sample_pad(Sampler& sampler) {
  const Shape shape = sampler.shape(1, 3);
  const DType dtype = sampler.any_dtype();
  const Shape pad = sample_integers(sampler, 2 * static_cast<size_t>(sampler.integer(1, std::ssize(shape))), -1, 2);
  return {{sampler.tensor(shape, dtype), pad, sampler.number(dtype)}};
}

void define_triangle(Registry& registry, const char* schema, Tensor (*step)(const Share&)) {
  define_by_share(registry, schema, triangle_shapes, step)
      .rules([](RuleSet& rules) { rules.elementwise().moves({"self"}, 0); })
      .cache_key({.from_position = 2})  // The diagonal changes neither the shape nor the rules.
      .writes_repeats()
      .no_accumulation()
      .takes_any_dtype()
      .samples([](Sampler& s) -> SampledArguments {
        const Shape shape = s.shape(2, 3);
        return {{s.tensor(shape, s.any_dtype()), s.integer(-3, 3)}};
      });
}

}  // namespace

void register_rearrangements(Registry& registry) {
  registry.define("aten::cat(Tensor[] tensors, int dim=0) -> Tensor")
      .shapes(cat_shapes)
      .fill([](const Call& call, const Tensors& out) { join_into(out[0], call.tensors(), call.integer("dim")); })
      .rules(cat_rules)
      .no_accumulation()
      .takes_any_dtype()
      .samples([](Sampler& s) { return sample_join(s, false); });
  registry.define("aten::stack(Tensor[] tensors, int dim=0) -> Tensor")
      .shapes(stack_shapes)
      .fill(
          [](const Call& call, const Tensors& out) { join_into(out[0], unsqueezed_parts(call), call.integer("dim")); })
      .rules(stack_rules)
      .no_accumulation()
      .takes_any_dtype()
      .samples([](Sampler& s) { return sample_join(s, true); });
  registry.define("aten::repeat(Tensor self, SymInt[] repeats) -> Tensor")
      .shapes(repeat_shapes)
      .fill(fill_repeat)
      .rules(repeat_rules)
      .no_accumulation()
      .takes_any_dtype()
      .samples(sample_repeat);
  registry.define("aten::roll(Tensor self, SymInt[1] shifts, int[1] dims=[]) -> Tensor")
      .shapes_and_kernel(roll)
      .rules(roll_rules)
      .no_accumulation()
      .takes_any_dtype()
      .samples(sample_roll);
  registry.define("aten::flip(Tensor self, int[] dims) -> Tensor")
      .shapes(flip_shapes)
      .fill(fill_flip)
      .rules([](RuleSet& rules) { shards_stay(rules.moves({"self"}), "self", flipped_dims(rules.call())); })
      .no_accumulation()
      .takes_any_dtype()
      .samples(sample_flip);
  registry.define("aten::constant_pad_nd(Tensor self, SymInt[] pad, Scalar value=0) -> Tensor")
      .shapes(pad_shapes)
      .fill(fill_pad)
      .rules(pad_rules)
      .no_accumulation()
      .takes_any_dtype()
      .samples(sample_pad);
  define_triangle(registry, "aten::tril(Tensor self, SymInt diagonal=0) -> Tensor",
                  [](const Share& share) { return triangle(share, true); });
  define_triangle(registry, "aten::triu(Tensor self, SymInt diagonal=0) -> Tensor",
                  [](const Share& share) { return triangle(share, false); });
}

}  // namespace shardsim::ops::structure
