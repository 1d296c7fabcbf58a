#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tensor/mesh.hpp"
#include "tensor/tensor.hpp"

namespace shardsim {

/// How pending pieces combine. On bool, `sum` is `or` and `product` is `and`, as in ATen.
enum class Reduction : uint8_t { sum, avg, max, min, product, norm, band, bor, bxor };

constexpr bool is_bitwise(Reduction reduction) {
  return reduction == Reduction::band || reduction == Reduction::bor || reduction == Reduction::bxor;
}

/// How a tensor lies on one mesh axis.
struct Placement {
  enum class Kind : uint8_t { replicate, shard, partial };

  Kind kind = Kind::replicate;
  Reduction reduction = Reduction::sum;
  /// `MaskP`. The look-up has already zeroed the rows that a rank does not own, so it reads as `P(sum)`.
  bool masked = false;
  int dim = 0;
  /// The k of `_S(d, k)`; 1 for `S(d)`.
  int64_t factor = 1;
  /// The p of `_NormP(p)`.
  double order = 0;
  /// The i of `S(d)[i]` as it was read, or -1. `checked_placements` resolves it, so no tensor ever lies so.
  int turn = -1;

  static constexpr Placement replicate() { return {}; }
  static constexpr Placement shard(int dim, int64_t factor = 1) {
    return {.kind = Kind::shard, .dim = dim, .factor = factor};
  }
  static constexpr Placement partial(Reduction reduction = Reduction::sum) {
    return {.kind = Kind::partial, .reduction = reduction};
  }
  static constexpr Placement mask_partial() { return {.kind = Kind::partial, .masked = true}; }
  static constexpr Placement norm_partial(double order) {
    return {.kind = Kind::partial, .reduction = Reduction::norm, .order = order};
  }

  bool is_replicate() const { return kind == Kind::replicate; }
  bool is_shard() const { return kind == Kind::shard; }
  bool is_shard(int of_dim) const { return is_shard() && dim == of_dim; }
  bool is_partial() const { return kind == Kind::partial; }
  bool is_partial(Reduction by) const { return is_partial() && reduction == by; }

  bool operator==(const Placement&) const = default;
};

/// One placement for each mesh axis; in a rule, one for each tensor.
using Placements = std::vector<Placement>;

/// What all ranks know of a distributed tensor.
struct TensorSpec {
  /// Global shape, strides and dtype.
  Tensor meta;
  Mesh mesh;
  Placements placements;

  bool operator==(const TensorSpec& other) const;
};

Placements replicated(const Mesh& mesh);
bool has_partial(const Placements& placements);
/// Whether the pending reductions commute: all alike, or `sum` with `avg`.
bool reductions_commute(const Placements& placements);
/// Whether `dtype` can be pending by `reduction`: `avg` and norms need floats, and the bitwise ones integers or bool.
/// Complex numbers and 8-bit floats only add up.
bool can_be_pending(DType dtype, Reduction reduction);
/// Turns PyTorch's shard order into the strided shards that lie alike: on a 2x3 mesh, `S(0)[1], S(0)[0]` is
/// `_S(0, 3), S(0)`. Refuses an uneven size for which they do not. Dims must not be negative.
Placements resolve_shard_order(Placements placements, const Shape& shape, const Mesh& mesh);
/// Resolves negative dims and the shard order. Refuses placements that do not fit the mesh, the tensor or each other.
Placements checked_placements(Placements placements, const Tensor& tensor, const Mesh& mesh);

uint64_t hash_placements(const Placements& placements);
uint64_t hash_spec(const TensorSpec& spec);

std::string_view to_string(Reduction reduction);
/// `S(0)`
std::string to_string(const Placement& placement);
/// `[S(0), R]`
std::string to_string(const Placements& placements);
/// `float32[8, 4] [S(0), R]`
std::string to_string(const TensorSpec& spec);

/// Reads any number of placements, as shardsim spells them or PyTorch prints them, in any letter
/// case, with or without commas and enclosing brackets. Rejects anything else.
Placements parse_placements(std::string_view text);

}  // namespace shardsim
