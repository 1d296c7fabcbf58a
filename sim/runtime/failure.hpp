#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tensor/error.hpp"
#include "tensor/placement.hpp"

namespace shardsim {

enum class FailureKind : uint8_t { wrong_result, replica_mismatch, divergence, hang, crash, refused, expectation };

/// Why a failure came about, where code has to tell. No verdict may rest on the words of a message.
enum class FailureCause : uint8_t {
  other,
  /// A negative value was to be held as `_NormP`.
  negative_norm,
  /// A rank's piece, or a reduction of the pieces, left the dtype's range although the whole value is within it.
  overflow,
};

/// `wrong-result`
std::string_view to_string(FailureKind kind);

/// Which elements of a tensor are wrong.
struct WrongElements {
  TensorSpec spec;
  int64_t count = 0;
  /// Row-major positions of the first few thousand.
  std::vector<int64_t> positions;
};

/// A call of one rank to its group.
struct TimelineCall {
  /// `all_reduce(sum) of float32[4] in group [0, 1]`
  std::string text = {};
  /// Empty in a scenario.
  std::string file = {};
  int line = 0;
  /// When it completed, counted from 1: the same for all its members, and later than their earlier calls.
  /// 0 if it never did.
  int64_t step = 0;
};

/// What a rank did before ranks diverged.
struct RankTimeline {
  int rank = 0;
  /// Its latest calls, oldest first.
  std::vector<TimelineCall> calls = {};
  /// What it does in the end: `enters ...`, or `has finished its program`.
  std::string activity = {};
  /// The first few ranks that have yet to join the call in which it waits.
  std::vector<int> waits_for = {};
};

struct Failure {
  FailureKind kind = FailureKind::wrong_result;
  /// The program line; 0 for an input.
  int line = 0;
  /// The culprits, in ascending order; empty where no rank is more to blame than another.
  std::vector<int> ranks = {};
  /// One sentence.
  std::string message = {};
  /// Labelled lines for the report, such as `call`, `rule`, `inputs`, `got` and `want`.
  std::vector<std::pair<std::string, std::string>> details = {};
  std::optional<WrongElements> wrong = {};
  /// The unsharded call refuses the values that the ranks hold, so no rule is to blame.
  bool refused_unsharded = false;
  FailureCause cause = FailureCause::other;
  /// Of a divergence: the first few ranks involved. For a deadlock they come in the order of its cycle.
  std::vector<RankTimeline> timeline = {};
};

/// Ends a run at its first failure.
class RunFailed : public Error {
 public:
  explicit RunFailed(Failure failure);

  const Failure& failure() const { return failure_; }

 private:
  Failure failure_;
};

/// `rank 2`, or `ranks 0-3, 7`.
std::string describe_ranks(const std::vector<int>& ranks);

}  // namespace shardsim
