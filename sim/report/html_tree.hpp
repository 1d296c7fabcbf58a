#pragma once

#include <string>
#include <utility>
#include <vector>

namespace shardsim {

/// A model's modules and tensors, by their dotted names.
struct ModuleTree {
  /// Names and layouts, in the model's order.
  std::vector<std::pair<std::string, std::string>> layouts;
  /// Where the error enters; empty if there is none.
  std::string culprit = {};
  /// What it then makes wrong, in order.
  std::vector<std::string> spoiled = {};
};

/// A titled tree that is unfolded wherever something is wrong. Empty if there are no names.
std::string module_tree_figure(const ModuleTree& tree);

}  // namespace shardsim
