#include "sim/spmd/launch_reference.hpp"

#include <algorithm>

#include "sim/runtime/wire.hpp"
#include "sim/verify/by_hand/final_checks.hpp"
#include "tensor/suggest.hpp"

namespace shardsim {

void LaunchReference::keep(const std::string& name, int rank, Tensor piece, std::optional<TensorSpec> spec, Site site) {
  if (!reference_.contains(name)) {
    std::vector<std::string> names;
    for (const auto& [known, value] : reference_) names.push_back(known);
    refuse("compare: LaunchOptions::reference has no '{}'{}", name, did_you_mean(name, names));
  }
  if (!piece.defined() || piece.is_meta()) refuse("compare: the tensor has no values");
  kept_[name][rank] = {std::move(piece), std::max(site.line, 1)};
  if (rank == 0) specs_[name] = std::move(spec);
}

void LaunchReference::finish(Transport& team, const Mesh& mesh, LaunchResult& result) {
  WireWriter own;
  for (const auto& [name, value] : reference_) {
    own.integer(std::ssize(kept_[name]));
    for (const auto& [rank, kept] : kept_[name]) {
      own.integer(rank);
      own.integer(kept.line);
      own.tensor(kept.piece);
    }
  }
  const std::vector<Bytes> messages = team.gather(own.take());
  if (team.process() != 0 || result.failure) return;

  std::vector<WireReader> wires(messages.begin(), messages.end());
  std::vector<by_hand::Holdings> all;
  by_hand::ReferenceValues values;
  const auto ranks = static_cast<size_t>(mesh.size());
  try {
    for (const auto& [name, value] : reference_) {
      if (!value.defined() || value.is_meta()) refuse("the reference for '{}' has no values", name);
      values[name] = {value};
      by_hand::Holdings& held = all.emplace_back(by_hand::Holdings{name, std::vector<int>(ranks, -1), Tensors(ranks)});
      for (WireReader& wire : wires) {
        for (int64_t count = wire.integer(); count > 0; --count) {
          const int64_t rank = wire.integer();
          held.lines[rank] = static_cast<int>(wire.integer());
          held.pieces[rank] = wire.tensor();
        }
      }
      // The copies of a sub-mesh hold tensors of their own, so their pieces count as local ones.
      const std::optional<TensorSpec>& spec = specs_[name];
      if (spec && spec->mesh.copies() == 1 && std::count(held.lines.begin(), held.lines.end(), -1) == 0)
        by_hand::read_as(*spec, held);
    }
    by_hand::compare_with_reference(mesh, all, values, result.layouts, result.unchecked, [] {});
  } catch (const RunFailed& failed) {
    result.failure = failed.failure();
  } catch (const Error& error) {
    result.failure = {.kind = FailureKind::refused, .message = error.what()};
  }
}

}  // namespace shardsim
