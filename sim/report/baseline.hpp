#pragma once

#include <string>
#include <vector>

namespace shardsim {

/// A finding that a team has accepted for now.
struct BaselineEntry {
  /// Without its folder, so that a baseline holds wherever the command runs.
  std::string file;
  std::string name;
  std::string finding;

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 takes the comparison with 0 for a pointer.
  auto operator<=>(const BaselineEntry&) const = default;
};

/// Sorted. Rejects a file that is no baseline, or is of a later version.
std::vector<BaselineEntry> read_baseline(const std::string& path);

/// Sorted, and one entry a line, so that changes read well in a diff.
std::string baseline_text(std::vector<BaselineEntry> entries);

}  // namespace shardsim
