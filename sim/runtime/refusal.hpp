#pragma once

#include "collectives/pending.hpp"
#include "sim/runtime/failure.hpp"

namespace shardsim {

/// The failure of `ranks` that a refusal at `line` amounts to.
inline Failure failure_of(const Refusal& refusal, int line, std::vector<int> ranks) {
  const bool negative = dynamic_cast<const NegativeNorm*>(&refusal) != nullptr;
  return {.kind = FailureKind::refused,
          .line = line,
          .ranks = std::move(ranks),
          .message = refusal.what(),
          .cause = negative ? FailureCause::negative_norm : FailureCause::other};
}

}  // namespace shardsim
