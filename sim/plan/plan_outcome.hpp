#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>

#include "sim/plan/plan.hpp"
#include "sim/report/outcome.hpp"
#include "sim/scenario/reader.hpp"

namespace shardsim {

/// How planned scenarios are written, if at all.
enum class ScenarioFormat : uint8_t { none, yaml, json };

struct PlanRequest {
  PlanOptions options;
  ReadOptions reading = {};
  std::string filter = {};
  ScenarioFormat format = ScenarioFormat::none;
  /// Whether the JSON row holds the planned scenario too.
  bool embeds_scenario = false;
};

/// Plans one record, whose tensors may say `placements: any`.
Outcome plan_record(const Record& record, const Registry& registry, const PlanRequest& request);

/// By the name of a tensor, what a PyTorch model calls it.
using ModelNames = std::unordered_map<std::string, std::string>;

/// For a terminal. `free_inputs` are those whose placements were chosen. With `names`, it speaks as PyTorch does.
std::string to_text(const ProgramPlan& plan, const std::vector<std::string>& free_inputs, const ModelNames& names = {});

}  // namespace shardsim
