#include "tensor/placement.hpp"

#include <algorithm>
#include <bit>

#include "tensor/error.hpp"
#include "tensor/random.hpp"

namespace shardsim {

bool TensorSpec::operator==(const TensorSpec& other) const {
  if (!meta.defined() || !other.meta.defined()) return meta.defined() == other.meta.defined();
  return placements == other.placements && meta.dtype() == other.meta.dtype() && meta.shape() == other.meta.shape() &&
         meta.strides() == other.meta.strides() && mesh == other.mesh;
}

Placements replicated(const Mesh& mesh) { return Placements(static_cast<size_t>(mesh.ndim())); }

bool has_partial(const Placements& placements) {
  return std::any_of(placements.begin(), placements.end(), [](const Placement& p) { return p.is_partial(); });
}

bool reductions_commute(const Placements& placements) {
  const auto additive = [](const Placement& p) {
    return p.reduction == Reduction::sum || p.reduction == Reduction::avg;
  };
  const Placement* first = nullptr;
  for (const Placement& placement : placements) {
    if (!placement.is_partial()) continue;
    if (first == nullptr) first = &placement;
    if (placement != *first && !(additive(placement) && additive(*first))) return false;
  }
  return true;
}

bool can_be_pending(DType dtype, Reduction reduction) {
  if (is_complex(dtype) || is_float8(dtype)) return reduction == Reduction::sum || reduction == Reduction::avg;
  if (is_floating(dtype)) return !is_bitwise(reduction);
  return reduction != Reduction::avg && reduction != Reduction::norm;
}

Placements checked_placements(Placements placements, const Tensor& tensor, const Mesh& mesh) {
  if (static_cast<int>(placements.size()) != mesh.ndim()) {
    refuse("placements {} do not fit the mesh {}: it takes {}, one for each axis", to_string(placements),
           to_string(mesh), mesh.ndim());
  }
  for (Placement& placement : placements) {
    if (placement.is_shard()) {
      if (placement.dim < -tensor.ndim() || placement.dim >= tensor.ndim()) {
        refuse("{} does not fit {}, which has no dim {}", to_string(placement), describe(tensor), placement.dim);
      }
      if (placement.factor < 1) refuse("the split factor of {} must be at least 1", to_string(placement));
      if (placement.dim < 0) placement.dim += tensor.ndim();
    } else if (placement.is_partial() && !can_be_pending(tensor.dtype(), placement.reduction)) {
      const bool only_adds = is_complex(tensor.dtype()) || is_float8(tensor.dtype());
      if (only_adds) refuse("{} can be pending only by sum or avg, not as {}", describe(tensor), to_string(placement));
      refuse("{} needs {} tensor, not {}", to_string(placement),
             is_bitwise(placement.reduction) ? "an integer or bool" : "a floating-point", describe(tensor));
    }
  }
  if (!reductions_commute(placements)) {
    refuse("the reductions in {} do not commute; only sum and avg may be mixed", to_string(placements));
  }
  return resolve_shard_order(std::move(placements), tensor.shape(), mesh);
}

uint64_t hash_placements(const Placements& placements) {
  uint64_t hash = placements.size();
  for (const Placement& p : placements) {
    const uint64_t tag =
        static_cast<uint64_t>(p.kind) | static_cast<uint64_t>(p.reduction) << 2 | static_cast<uint64_t>(p.masked) << 6 |
        static_cast<uint64_t>(static_cast<uint8_t>(p.dim)) << 7 | static_cast<uint64_t>(p.factor) << 15;
    hash = mix(hash, tag ^ std::bit_cast<uint64_t>(p.order));
  }
  return hash;
}

uint64_t hash_spec(const TensorSpec& spec) {
  if (!spec.meta.defined()) return 0;
  uint64_t hash =
      mix(mix(spec.mesh.hash(), hash_placements(spec.placements)), static_cast<uint64_t>(spec.meta.dtype()));
  for (const int64_t size : spec.meta.shape()) hash = mix(hash, static_cast<uint64_t>(size));
  return hash;
}

std::string_view to_string(Reduction reduction) {
  constexpr std::string_view kNames[] = {"sum", "avg", "max", "min", "product", "norm", "band", "bor", "bxor"};
  return kNames[static_cast<int>(reduction)];
}

std::string to_string(const Placement& placement) {
  if (placement.is_replicate()) return "R";
  if (placement.is_shard()) {
    const std::string cut = placement.factor == 1 ? fmt::format("S({})", placement.dim)
                                                  : fmt::format("_S({}, {})", placement.dim, placement.factor);
    return placement.turn < 0 ? cut : fmt::format("{}[{}]", cut, placement.turn);
  }
  if (placement.masked) return "MaskP";
  if (placement.reduction == Reduction::norm) return fmt::format("_NormP({})", placement.order);
  return fmt::format("P({})", to_string(placement.reduction));
}

std::string to_string(const Placements& placements) {
  std::string text = "[";
  for (const Placement& placement : placements) text += (text.size() > 1 ? ", " : "") + to_string(placement);
  return text + "]";
}

std::string to_string(const TensorSpec& spec) {
  if (!spec.meta.defined()) return "None";
  std::string text = describe(spec.meta) + " " + to_string(spec.placements);
  if (spec.mesh.copies() > 1) {
    text += " on";
    for (const MeshAxis& axis : spec.mesh.axes()) text += " " + axis.name;
  }
  return text;
}

}  // namespace shardsim
