// Views of part of one dim, and the ops that write such a part into a new tensor.

#include <algorithm>

#include "ops/structure/memory_format.hpp"
#include "ops/structure/structure.hpp"
#include "ops/structure/support.hpp"
#include "propagator/tracer.hpp"

namespace shardsim::ops::structure {
namespace {

constexpr int64_t kMaxPieces = int64_t{1} << 16;

int cut_dim(const Call& call, const Tensor& whole) {
  if (whole.ndim() == 0) refuse("a 0-d tensor has no dim to cut");
  return wrap_dim(call.integer("dim"), whole.ndim());
}

/// Bounds count from the end if negative, and clamp.
Tensor slice_of(const Call& call, const Tensor& whole) {
  const int dim = cut_dim(call, whole);
  const int64_t size = whole.size(dim);
  const auto bound = [&](const char* name, int64_t fallback) {
    const int64_t given = call.has(name) ? call.integer(name) : fallback;
    return std::clamp<int64_t>(given < 0 ? given + size : given, 0, size);
  };
  const int64_t step = call.integer("step");
  if (step <= 0) refuse("step is {}, but must be positive", step);
  const int64_t start = bound("start", 0);
  return whole.narrow(dim, start, ceil_div(std::max<int64_t>(bound("end", size) - start, 0), step), step);
}

/// The part of `whole` that a `slice` or a `select` op names.
Tensor part_of(const Call& call, const Tensor& whole) {
  return call.has("index") ? whole.select(cut_dim(call, whole), call.integer("index")) : slice_of(call, whole);
}

/// For each dim of `whole`, the dim of `part` that is all of it, or -1.
Shape dims_in_part(const Call& call, const Tensor& whole, const Tensor& part) {
  const int cut = cut_dim(call, whole);
  const bool drops_dim = part.ndim() < whole.ndim();
  Shape dims;
  for (int dim = 0; dim < whole.ndim(); ++dim) dims.push_back(drops_dim && dim > cut ? dim - 1 : dim);
  if (drops_dim || part.size(cut) != whole.size(cut)) dims[cut] = -1;
  return dims;
}

/// Of several pieces, none counts as the whole dim, even if the others are empty.
void part_rules(RuleSet& rules) {
  if (rules.outputs().empty()) return;
  const Tensor self = rules.call().tensor("self");
  Shape dims = dims_in_part(rules.call(), self, rules.outputs().front());
  if (rules.outputs().size() > 1) dims[cut_dim(rules.call(), self)] = -1;
  shards_follow(rules, "self", dims);
  rules.moves({"self"});
}

Tensors scatter_shapes(const Call& call) {
  const Tensor self = call.tensor("self");
  const Shape wanted = part_of(call, self).shape();
  const Shape given = call.tensor("src").shape();
  if (given != wanted)
    refuse("src has shape {}, but the part that it replaces has {}", to_string(given), to_string(wanted));
  // ATen keeps the strides of `self`, gaps included, unless they make elements overlap.
  const bool overlaps = std::count(self.strides().begin(), self.strides().end(), 0) > 0;
  return {overlaps ? meta_like(self, self.dtype()) : self.as_meta()};
}

void fill_scatter(const Call& call, const Tensors& out) {
  out[0].copy_from(call.tensor("self"));
  part_of(call, out[0]).copy_from(call.tensor("src"));
}

void scatter_rules(RuleSet& rules) {
  const Shape dims = dims_in_part(rules.call(), rules.outputs().front(), rules.call().tensor("src"));
  for (int dim = 0; dim < std::ssize(dims); ++dim) {
    if (dims[dim] < 0) continue;
    const Placement shard = Placement::shard(dim);
    rules.add({{"self", shard}, {"src", Placement::shard(static_cast<int>(dims[dim]))}}, {shard});
  }
  rules.moves({"self", "src"});
}

Tensors backward_shapes(const Call& call) {
  const Tensor grad = call.tensor("grad_output");
  const Tensor whole = Tensor::meta(call.integers("input_sizes"), grad.dtype());
  check_broadcasts_to("grad_output", grad.shape(), part_of(call, whole).shape());
  return {whole};
}

Tensors backward(const Call& call) {
  const Tensor grad = call.tensor("grad_output");
  const Tensor whole = Tensor::zeros(call.integers("input_sizes"), grad.dtype());
  part_of(call, whole).copy_from(grad);
  return {whole};
}

void backward_rules(RuleSet& rules) {
  const Tensor& whole = rules.outputs().front();
  const Tensor part = part_of(rules.call(), whole);
  const Shape dims = dims_in_part(rules.call(), whole, part);
  for (int dim = 0; dim < whole.ndim(); ++dim) {
    if (dims[dim] < 0) continue;
    const Placement grad =
        broadcast_shard(rules.call().tensor("grad_output").shape(), part.shape(), static_cast<int>(dims[dim]));
    if (grad.is_shard()) rules.add({{"grad_output", grad}}, {Placement::shard(dim)});
  }
  if (part.numel() == whole.numel()) {
    rules.moves({"grad_output"});
  } else {
    rules.moves({"grad_output"}, 0);
  }
}

void check_piece_count(int64_t count) {
  if (count > kMaxPieces) {
    throw LimitExceeded(fmt::format("{} pieces are past the limit of {} results of one call", count, kMaxPieces));
  }
}

Tensors pieces_of(const Tensor& whole, int dim, const Shape& sizes) {
  Tensors pieces;
  int64_t start = 0;
  for (const int64_t size : sizes) {
    pieces.push_back(whole.narrow(dim, start, size));
    start += size;
  }
  return pieces;
}

Tensors split(const Call& call) {
  const Tensor self = call.tensor("self");
  const int dim = cut_dim(call, self);
  const int64_t total = self.size(dim);
  const int64_t size = call.integer("split_size");
  if (size < 0 || (size == 0 && total > 0)) refuse("split_size {} cannot split a dim of size {}", size, total);
  if (total == 0) return {self};
  const int64_t count = ceil_div(total, size);
  check_piece_count(count);
  Shape sizes(static_cast<size_t>(count), size);
  sizes.back() = total - size * (count - 1);
  return pieces_of(self, dim, sizes);
}

Tensors split_with_sizes(const Call& call) {
  const Tensor self = call.tensor("self");
  const int dim = cut_dim(call, self);
  const Shape sizes = call.integers("split_sizes");
  int64_t total = 0;
  for (const int64_t size : sizes) {
    if (size < 0) refuse("split_sizes is {}, but no size may be negative", to_string(sizes));
    total = add_sizes(total, size);
  }
  if (total != self.size(dim)) refuse("split_sizes {} do not add up to the size {}", to_string(sizes), self.size(dim));
  return pieces_of(self, dim, sizes);
}

/// A single piece is all that the rank holds, whatever its global size.
Tensors split_with_sizes_locally(const LocalCall& local) {
  return local.outputs.size() == 1 ? local.call.tensors() : split_with_sizes(local.call);
}

Tensors unbind(const Call& call) {
  const Tensor self = call.tensor("self");
  const int dim = cut_dim(call, self);
  check_piece_count(self.size(dim));
  Tensors slices;
  for (int64_t index = 0; index < self.size(dim); ++index) slices.push_back(self.select(dim, index));
  return slices;
}

std::vector<Traced> chunk_evenly(const TracedCall& call) {
  const Traced self = call.input("self");
  const int dim = cut_dim(call, self.meta());
  const int64_t chunks = call.integer("chunks");
  if (chunks <= 0) refuse("chunks is {}, but must be positive", chunks);
  if (self.size(dim) > 0) return call.call_many("split.Tensor", {self, ceil_div(self.size(dim), chunks), dim});
  check_piece_count(chunks);
  return call.call_many("split_with_sizes", {self, Shape(static_cast<size_t>(chunks), 0), dim});
}

std::vector<Traced> narrow_from(const TracedCall& call, int64_t start) {
  const Traced self = call.input("self");
  const int dim = cut_dim(call, self.meta());
  const int64_t size = self.size(dim);
  const int64_t length = call.integer("length");
  const int64_t first = start < 0 ? start + size : start;
  if (length < 0 || first < 0 || first > size - length) {
    refuse("{} elements from index {} do not fit dim {} of size {}", length, start, dim, size);
  }
  return {self.call("slice.Tensor", {dim, first, first + length})};
}

std::vector<Traced> narrow_from_tensor(const TracedCall& call) {
  const Traced start = call.input("start");
  if (start.ndim() != 0 || !is_integer(start.dtype())) {
    refuse("start is {}, but must be a 0-d integer tensor", describe(start.meta()));
  }
  return narrow_from(call, start.item().to_int());
}

/// A tensor's shape and one of its dims, from which the samples below are made.
struct SampledCut {
  explicit SampledCut(Sampler& sampler)
      : shape(sampler.shape(1, 3)), dtype(sampler.any_dtype()), dim(sampler.dim(shape.size())) {}

  Tensor whole() const { return Tensor::meta(shape, dtype); }
  int64_t size() const { return whole().size(dim); }

  Shape shape;
  DType dtype;
  int64_t dim;
};

/// The arguments from `dim` on, and the shape of the part that they name.
struct SampledPart {
  Values arguments;
  Shape shape;
};

SampledPart sample_slice(Sampler& sampler, const SampledCut& cut) {
  if (sampler.chance(0.25)) return {{cut.dim, 0, 99, 1}, cut.shape};
  const int64_t start = sampler.integer(0, cut.size() - 1);
  const int64_t end = sampler.integer(start, cut.size());
  const int64_t step = sampler.integer(1, 3);
  return {{cut.dim, sampler.chance() ? start : start - cut.size(), end, step},
          cut.whole().narrow(cut.dim, start, ceil_div(end - start, step), step).shape()};
}

SampledPart sample_select(Sampler& sampler, const SampledCut& cut) {
  const int64_t index = sampler.integer(-cut.size(), cut.size() - 1);
  return {{cut.dim, index}, cut.whole().select(cut.dim, index).shape()};
}

/// Defines a view of a part, the op that replaces that part, and the view's gradient.
void define_part_ops(Registry& registry, const char* view, const char* scatter, const char* gradient,
                     SampledPart (*sample_part)(Sampler&, const SampledCut&)) {
  const auto sample = [=](Values (*leading)(Sampler&, const SampledCut&, const Shape& part)) {
    return [=](Sampler& sampler) {
      const SampledCut cut(sampler);
      const SampledPart part = sample_part(sampler, cut);
      Values values = leading(sampler, cut, part.shape);
      values.insert(values.end(), part.arguments.begin(), part.arguments.end());
      return SampledArguments{values};
    };
  };
  registry.define(view)
      .view([](const Call& call) { return Tensors{part_of(call, call.tensor("self"))}; })
      .rules(part_rules)
      .samples(sample(
          [](Sampler& s, const SampledCut& cut, const Shape&) { return Values{s.tensor(cut.shape, cut.dtype)}; }));
  registry.define(scatter)
      .shapes(scatter_shapes)
      .fill(fill_scatter)
      .rules(scatter_rules)
      .no_accumulation()
      .takes_any_dtype()
      .samples(sample([](Sampler& s, const SampledCut& cut, const Shape& part) {
        return Values{s.tensor(cut.shape, cut.dtype), s.tensor(part, cut.dtype)};
      }));
  registry.define(gradient)
      .shapes(backward_shapes)
      .kernel(backward)
      .rules(backward_rules)
      .size_argument("input_sizes")
      .no_accumulation()
      .takes_any_dtype()
      .samples(sample([](Sampler& s, const SampledCut& cut, const Shape& part) {
        return Values{s.tensor(part, cut.dtype), cut.shape};
      }));
}

SampledArguments sample_split(Sampler& sampler) {
  const SampledCut cut(sampler);
  return {{sampler.tensor(cut.shape, cut.dtype), sampler.integer(1, cut.size() + 1), cut.dim}};
}

SampledArguments sample_split_with_sizes(Sampler& sampler) {
  const SampledCut cut(sampler);
  const int64_t first = sampler.integer(0, cut.size());
  const Shape sizes = sampler.chance(0.25) ? Shape{cut.size()} : Shape{first, cut.size() - first};
  return {{sampler.tensor(cut.shape, cut.dtype), sizes, cut.dim}};
}

SampledArguments sample_unbind(Sampler& sampler) {
  const SampledCut cut(sampler);
  return {{sampler.tensor(cut.shape, cut.dtype), cut.dim}};
}

SampledArguments sample_narrow(Sampler& sampler, bool start_is_tensor) {
  const SampledCut cut(sampler);
  const Value self = sampler.tensor(cut.shape, cut.dtype);
  const int64_t first = sampler.integer(0, cut.size() - 1);
  const Value start = start_is_tensor
                          ? sampler.tensor({}, DType::int64, Domain::exactly(Tensor::of_integers({}, {first})))
                          : Value(first);
  return {{self, cut.dim, start, sampler.integer(0, cut.size() - first)}};
}

void register_splits(Registry& registry) {
  const auto define_split = [&](const char* schema, const Kernel& kernel) {
    return registry.define(schema).view(kernel).rules(part_rules);
  };
  define_split("aten::split.Tensor(Tensor(a -> *) self, SymInt split_size, int dim=0) -> Tensor(a)[]", split)
      .samples(sample_split);
  define_split("aten::unsafe_split.Tensor(Tensor self, SymInt split_size, int dim=0) -> Tensor[]", split)
      .samples(sample_split);
  define_split("aten::split_with_sizes(Tensor(a -> *) self, SymInt[] split_sizes, int dim=0) -> Tensor(a)[]",
               split_with_sizes)
      .local_step(split_with_sizes_locally)
      .samples(sample_split_with_sizes);
  define_split("aten::unbind.int(Tensor(a -> *) self, int dim=0) -> Tensor(a)[]", unbind).samples(sample_unbind);
  registry.define("aten::chunk(Tensor(a -> *) self, int chunks, int dim=0) -> Tensor(a)[]")
      .decomposition(chunk_evenly)
      .no_accumulation()
      .takes_any_dtype()
      .samples(sample_split);
}

}  // namespace

void register_slices(Registry& registry) {
  define_part_ops(
      registry,
      "aten::slice.Tensor(Tensor(a) self, int dim=0, SymInt? start=None, SymInt? end=None, SymInt step=1) -> Tensor(a)",
      "aten::slice_scatter(Tensor self, Tensor src, int dim=0, SymInt? start=None, SymInt? end=None, "
      "SymInt step=1) -> Tensor",
      "aten::slice_backward(Tensor grad_output, SymInt[] input_sizes, int dim, SymInt start, SymInt end, "
      "SymInt step) -> Tensor",
      sample_slice);
  define_part_ops(registry, "aten::select.int(Tensor(a) self, int dim, SymInt index) -> Tensor(a)",
                  "aten::select_scatter(Tensor self, Tensor src, int dim, SymInt index) -> Tensor",
                  "aten::select_backward(Tensor grad_output, SymInt[] input_sizes, int dim, SymInt index) -> Tensor",
                  sample_select);
  register_splits(registry);
  registry.define("aten::narrow(Tensor(a) self, int dim, SymInt start, SymInt length) -> Tensor(a)")
      .decomposition([](const TracedCall& call) { return narrow_from(call, call.integer("start")); })
      .no_accumulation()
      .takes_any_dtype()
      .samples([](Sampler& s) { return sample_narrow(s, false); });
  registry.define("aten::narrow.Tensor(Tensor(a) self, int dim, Tensor start, SymInt length) -> Tensor(a)")
      .decomposition(narrow_from_tensor)
      .no_accumulation()
      .takes_any_dtype()
      .samples([](Sampler& s) { return sample_narrow(s, true); });
}

}  // namespace shardsim::ops::structure
