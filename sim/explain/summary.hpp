#pragma once

#include <string>
#include <vector>

#include "sim/explain/explain.hpp"

namespace shardsim {

/// Where a program's traffic goes. In each list the costliest share comes first.
struct TrafficSummary {
  struct Share {
    std::string label;
    Cost cost;
  };

  /// A collective over several axes counts under their names together.
  std::vector<Share> by_axis;
  std::vector<Share> by_collective;
  /// By the `file:line` in a line's comment, as an export writes it, so that repeated layers fold; else by line.
  std::vector<Share> by_source;
};

TrafficSummary summarize(const Explanation& explanation);

/// A small table under `title`; nothing if there are no shares.
std::string shares_text(std::string_view title, const std::vector<TrafficSummary::Share>& shares);

/// The name, the totals, and where traffic and memory go. `to_text` leads a long program with it.
std::string to_summary_text(const Explanation& explanation);

/// `1.5 ms`
std::string time_text(double seconds);
/// `512 B, 1.5 ms in 2 collectives`
std::string cost_text(const Cost& cost);
/// `mesh {dp: 2, tp: 4}, 8 ranks`
std::string mesh_text(const Mesh& mesh);
/// The line's comment if that names a place in a source file, else its number and text.
std::string source_of(const LineExplanation& line);

}  // namespace shardsim
