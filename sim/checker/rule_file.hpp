#pragma once

#include <memory>
#include <vector>

#include "sim/checker/check.hpp"
#include "sim/scenario/records.hpp"

namespace shardsim {

/// A rule file that was read and found valid.
struct RuleFile {
  /// The file's own `ops` over the registry that it was read with, and their text.
  std::shared_ptr<const Registry> registry;
  std::vector<OwnOp> own_ops;
  const Op* op = nullptr;
  /// Its `call`. Without one, the op's samples stand in.
  std::optional<Example> example;
  /// Its `mesh`, if it has one.
  std::vector<Mesh> meshes;
  Rules rules;
  Rules unsound;

  /// The call, or `count` sampled ones.
  std::vector<Example> examples(uint64_t seed, int count) const;
};

/// Rejects bad input at its line. `registry` must outlive the result.
RuleFile read_rule_file(const Node& root, const Registry& registry);

/// The overloads that `names` mean, with commas between names allowed, each followed by its variants if asked.
std::vector<const Op*> select_ops(const Registry& registry, const std::vector<std::string>& names, bool variants);

}  // namespace shardsim
