#pragma once

#include <cstddef>
#include <vector>

namespace shardsim::planning {

/// The bytes that are missing where `room` is left. Sums of bytes are exact, but for the shares of views that repeat
/// elements.
inline double shortfall(double room) { return room < -0.5 ? -room : 0; }

/// The bytes that are left under the limit at each step. A tensor is held for most of a program's steps, so a stretch
/// of them is read and changed through a tree of halves.
class Room {
 public:
  /// From `first` up to, but without, `end`.
  struct Steps {
    int first = 0;
    int end = 0;
  };

  explicit Room(const std::vector<double>& by_step);

  void take(Steps steps, double bytes) { take(1, all_, steps, bytes); }
  double least(Steps steps) const { return least(1, all_, steps); }
  /// What taking `bytes` would add to the shortfall, summed over the steps.
  double extra_shortfall(Steps steps, double bytes) const { return extra_shortfall(1, all_, steps, bytes, 0); }

 private:
  /// Its figures count what was taken here and below, but not above.
  struct Node {
    double taken = 0;
    double least = 0;
    double most = 0;
    double sum = 0;
  };

  // Each is given a node and the steps that it covers.
  void fill(size_t node, Steps own, const std::vector<double>& by_step);
  void sum_up(size_t node, Steps own);
  void take(size_t node, Steps own, Steps steps, double bytes);
  double least(size_t node, Steps own, Steps steps) const;
  double extra_shortfall(size_t node, Steps own, Steps steps, double bytes, double taken_above) const;

  Steps all_;
  /// The halves of node `i` are `2i` and `2i + 1`.
  std::vector<Node> nodes_;
};

}  // namespace shardsim::planning
