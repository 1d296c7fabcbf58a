#include "sim/runtime/failure.hpp"

#include <array>

namespace shardsim {
namespace {

constexpr std::array<std::string_view, 7> kKindNames = {"wrong-result", "replica-mismatch", "divergence", "hang",
                                                        "crash",        "refused",          "expectation"};

}  // namespace

std::string_view to_string(FailureKind kind) { return kKindNames.at(static_cast<size_t>(kind)); }

RunFailed::RunFailed(Failure failure) : Error(failure.message), failure_(std::move(failure)) {}

std::string describe_ranks(const std::vector<int>& ranks) {
  constexpr int kMaxStretches = 8;
  std::string text = ranks.size() == 1 ? "rank " : "ranks ";
  int stretches = 0;
  for (size_t first = 0; first < ranks.size(); ++stretches) {
    if (stretches == kMaxStretches) return fmt::format("{} and {} more", text, ranks.size() - first);
    size_t last = first;
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
    text += fmt::format("{}{}", first > 0 ? ", " : "", ranks[first]);
    if (last > first) text += fmt::format("-{}", ranks[last]);
    first = last + 1;
  }
  return text;
}

}  // namespace shardsim
