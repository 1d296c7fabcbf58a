#include "sim/monitor/tracker.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace shardsim::monitor {
namespace {

// These keep a heartbeat far below the longest frame.
constexpr size_t kMaxPositions = 16;
constexpr size_t kMaxRanges = 256;
constexpr size_t kMaxNameLength = 200;

void append(IndexSet& set, const IndexRange& range) {
  if (!set.empty() && set.back().start + set.back().length == range.start) {
    set.back().length += range.length;
  } else if (set.size() < kMaxRanges) {
    set.push_back(range);
  }
}

std::string to_string(const Site& site) {
  return *site.file == '\0' ? fmt::format("line {}", site.line) : fmt::format("{}:{}", site.file, site.line);
}

}  // namespace

void Tracker::begin(int64_t task, std::string_view name) {
  const std::lock_guard lock(mutex_);
  ++events_;
  task_ = task;
  name_ = name.substr(0, kMaxNameLength);
  trails_.clear();
}

void Tracker::end() {
  const std::lock_guard lock(mutex_);
  ++events_;
  task_.reset();
  trails_.clear();
}

Tracker::Trail& Tracker::trail_of(std::span<const int> ranks, Site site) {
  ++events_;
  Trail& trail = trails_[ranks.front()];
  if (trail.ranks.empty()) {
    for (const int rank : ranks) append(trail.ranks, {rank, 1});
  }
  trail.site = site;
  return trail;
}

void Tracker::reached(std::span<const int> ranks, Site site) {
  const std::lock_guard lock(mutex_);
  trail_of(ranks, site);
}

void Tracker::entered(std::span<const int> ranks, Site site, int64_t sequence, std::string_view tensor,
                      const Plan& plan) {
  const std::lock_guard lock(mutex_);
  Trail& trail = trail_of(ranks, site);
  if (trail.history.size() < kHistory) trail.history.push_back({.mesh = plan.source.mesh});
  // Assigning member by member reuses the memory of the oldest entry.
  Collective& entry = trail.history[trail.collectives++ % kHistory];
  entry.site = site;
  entry.sequence = sequence;
  entry.tensor = tensor.substr(0, kMaxNameLength);
  entry.mesh = plan.source.mesh;
  entry.steps = plan.steps;
}

uint64_t Tracker::events() const {
  const std::lock_guard lock(mutex_);
  return events_;
}

std::string Tracker::describe(const Trail& trail) const {
  std::string text = "at " + to_string(trail.site);
  if (!name_.empty()) text += fmt::format(" of '{}'", name_);
  if (trail.collectives == 0) return text + "; no collective yet";
  text += "; last collectives:";
  for (size_t age = 1; age <= trail.history.size(); ++age) {
    const Collective& entry = trail.history[(trail.collectives - age) % kHistory];
    text += fmt::format("{} #{}", age > 1 ? ";" : "", entry.sequence);
    for (const PlanStep& step : entry.steps) {
      if (step.kind != PlanStep::Kind::local) text += " " + shardsim::describe(step, entry.mesh);
    }
    if (!entry.tensor.empty()) text += " of " + entry.tensor;
    text += fmt::format(" ({})", to_string(entry.site));
  }
  return text;
}

std::vector<Position> Tracker::positions() const {
  const std::lock_guard lock(mutex_);
  if (task_ && trails_.empty()) return {{.task = *task_, .text = fmt::format("at the start of '{}'", name_)}};
  std::vector<Position> positions;
  std::map<std::pair<int, size_t>, size_t> places;
  for (const auto& [first_rank, trail] : trails_) {
    const size_t index = places.try_emplace({trail.site.line, trail.collectives}, places.size()).first->second;
    if (index >= kMaxPositions) continue;
    if (index == positions.size()) positions.push_back({task_.value_or(0), {}, trail.site.line, describe(trail)});
    for (const IndexRange& range : trail.ranks) append(positions[index].ranks, range);
  }
  return positions;
}

}  // namespace shardsim::monitor
