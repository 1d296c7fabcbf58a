#include "sim/plan/room.hpp"

#include <algorithm>
#include <bit>
#include <limits>

namespace shardsim::planning {
namespace {

using Steps = Room::Steps;

int length_of(Steps steps) { return steps.end - steps.first; }
Steps lower_half(Steps steps) { return {steps.first, steps.first + length_of(steps) / 2}; }
Steps upper_half(Steps steps) { return {lower_half(steps).end, steps.end}; }
bool are_apart(Steps a, Steps b) { return std::max(a.first, b.first) >= std::min(a.end, b.end); }
bool lies_within(Steps inner, Steps outer) { return outer.first <= inner.first && inner.end <= outer.end; }

}  // namespace

Room::Room(const std::vector<double>& by_step)
    : all_{0, static_cast<int>(by_step.size())}, nodes_(2 * std::bit_ceil(by_step.size())) {
  fill(1, all_, by_step);
}

void Room::fill(size_t node, Steps own, const std::vector<double>& by_step) {
  if (length_of(own) == 1) {
    nodes_[node] = {0, by_step[own.first], by_step[own.first], by_step[own.first]};
    return;
  }
  fill(2 * node, lower_half(own), by_step);
  fill(2 * node + 1, upper_half(own), by_step);
  sum_up(node, own);
}

void Room::sum_up(size_t node, Steps own) {
  const Node& lower = nodes_[2 * node];
  const Node& upper = nodes_[2 * node + 1];
  const double taken = nodes_[node].taken;
  nodes_[node] = {taken, std::min(lower.least, upper.least) - taken, std::max(lower.most, upper.most) - taken,
                  lower.sum + upper.sum - taken * length_of(own)};
}

void Room::take(size_t node, Steps own, Steps steps, double bytes) {
  if (are_apart(own, steps)) return;
  if (lies_within(own, steps)) {
    Node& here = nodes_[node];
    here = {here.taken + bytes, here.least - bytes, here.most - bytes, here.sum - bytes * length_of(own)};
    return;
  }
  take(2 * node, lower_half(own), steps, bytes);
  take(2 * node + 1, upper_half(own), steps, bytes);
  sum_up(node, own);
}

double Room::least(size_t node, Steps own, Steps steps) const {
  if (are_apart(own, steps)) return std::numeric_limits<double>::infinity();
  if (lies_within(own, steps)) return nodes_[node].least;
  return std::min(least(2 * node, lower_half(own), steps), least(2 * node + 1, upper_half(own), steps)) -
         nodes_[node].taken;
}

double Room::extra_shortfall(size_t node, Steps own, Steps steps, double bytes, double taken_above) const {
  const Node& here = nodes_[node];
  const auto any_is_short = [&](double more) { return shortfall(here.least - taken_above - more) > 0; };
  const auto all_are_short = [&](double more) { return shortfall(here.most - taken_above - more) > 0; };
  if (are_apart(own, steps) || !any_is_short(std::max(bytes, 0.0))) return 0;
  if (lies_within(own, steps) && any_is_short(0) == all_are_short(0) && any_is_short(bytes) == all_are_short(bytes)) {
    const double left = here.sum - taken_above * length_of(own);
    if (!all_are_short(bytes)) return left;
    return bytes * length_of(own) - (all_are_short(0) ? 0 : left);
  }
  return extra_shortfall(2 * node, lower_half(own), steps, bytes, taken_above + here.taken) +
         extra_shortfall(2 * node + 1, upper_half(own), steps, bytes, taken_above + here.taken);
}

}  // namespace shardsim::planning
