#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "collectives/transport.hpp"
#include "sim/runtime/failure.hpp"
#include "sim/runtime/step.hpp"

namespace shardsim {

/// A name that a line mentions, as a cohort holds it afterwards.
struct Sighting {
  std::string name;
  /// Its dtype, shape and placements in words; what ranks must agree on.
  std::string metadata;
  /// One for each tensor or number under the name: the tensor itself, or for a view its base.
  std::vector<Snapshot> shown;
  /// For each of those, whether it is the base.
  std::vector<bool> shows_base;
};

/// What one cohort tells the judge at the end of a line. From another process come only the ranks,
/// the cause, the hashes, the metadata, the rules and the pieces.
struct LineReport {
  int line = 0;
  std::vector<int> ranks;
  std::vector<Step> steps;
  /// Equal where cohorts did the same step.
  std::vector<uint64_t> step_hashes;
  /// Why the cohort ended the line early.
  std::optional<Failure> cause;
  /// Whether that was its kernel, refusing the last step.
  bool kernel_failed = false;
  std::vector<int> released;
  /// The names that the line mentions, before and after it. Tensors are named by id.
  std::vector<std::pair<std::string, Value>> before;
  std::vector<std::pair<std::string, Value>> after;
  /// Only in programs whose ranks take different branches.
  std::vector<Sighting> sightings;
  bool is_remote = false;
  /// The given rules by which its steps ran.
  std::vector<std::string> rules_used = {};
};

void hash_steps(LineReport& report);

/// The reports of one process as a message. Of a large tensor, further replicas send only a digest.
Bytes pack_reports(const std::vector<LineReport>& reports);
void unpack_reports(const Bytes& message, std::vector<LineReport>& reports);

/// One piece for each rank of the mesh. `pieces_in` picks a report's. A digest that matches the first
/// replica becomes that piece; one that does not stays a stand-in that differs from it.
Tensors collect_pieces(const TensorSpec& spec, const std::vector<LineReport>& reports,
                       FunctionRef<const Tensors&(const LineReport&)> pieces_in);

}  // namespace shardsim
