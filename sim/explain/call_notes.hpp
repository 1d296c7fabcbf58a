#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "sim/explain/explain.hpp"

namespace shardsim {

/// Sets each choice of the propagator beside its rivals, and says why it was made.
class CallNotes {
 public:
  CallNotes(Propagator& propagator, const ExplainOptions& options) : propagator_(propagator), options_(options) {}

  CallExplanation explain(const Query& query, const Decision& decision, int depth);

 private:
  /// The chosen one first. The reason needs a rival, even if none is to be listed.
  const std::vector<Decision>& candidates_for(const Query& query, const Decision& chosen);

  Propagator& propagator_;
  ExplainOptions options_;
  /// By the cached decision, since the layers of a model ask the same again and again.
  std::unordered_map<std::shared_ptr<const Decision>, std::vector<Decision>> candidates_;
};

}  // namespace shardsim
