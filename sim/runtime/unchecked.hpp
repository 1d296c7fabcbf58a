#pragma once

#include <string>

namespace shardsim {

/// Something that the user asked about and nothing judged. It fails a result only under `--fail-unchecked`.
struct Unchecked {
  /// A rule, a line, a tensor or an op, in words that stay the same from run to run.
  std::string subject;
  /// Why it was not judged, as a clause: `no line used it`.
  std::string reason;

  bool operator==(const Unchecked&) const = default;
};

}  // namespace shardsim
