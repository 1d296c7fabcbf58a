#include "sim/checker/strategy_check.hpp"

#include <algorithm>

#include "sim/checker/call_check.hpp"
#include "sim/checker/samples.hpp"
#include "tensor/parallel.hpp"

namespace shardsim {
namespace {

/// Fixed, and not a share for each thread, so that results do not depend on the number of threads.
constexpr size_t kCallsInBatch = 4;

StrategyFindings check_in_batches(const Registry& registry, const Op& op, std::span<const Example> examples,
                                  const StrategyOptions& options, uint64_t key) {
  std::vector<StrategyFindings> batches((examples.size() + kCallsInBatch - 1) / kCallsInBatch);
  parallel_for(std::ssize(batches), [&](int64_t task) {
    const auto batch = static_cast<size_t>(task);
    const std::span<const Example> rest = examples.subspan(batch * kCallsInBatch);
    batches[batch] =
        check_calls(registry, op, rest.first(std::min(rest.size(), kCallsInBatch)), options, mix(key, batch));
  });
  StrategyFindings all;
  for (StrategyFindings& batch : batches) all.merge(std::move(batch));
  return all;
}

StrategyReport report_on(const Registry& registry, const Op& op, const std::vector<Example>& examples,
                         const StrategyOptions& options) {
  Random random(mix(options.seed, hash_text(op.name)));
  const StrategyFindings findings = check_in_batches(registry, op, examples, options, random.bits());
  StrategyReport report{.calls = std::ssize(examples), .runs = findings.runs};

  Propagator propagator(registry);
  const Freedom freedom{true, true, true, [&](const Case& tested) {
                          return tested.run_program ||
                                 offers(propagator, tested.example.call, tested.mesh, tested.strategy);
                        }};
  for (const auto* group : {&findings.rules, &findings.whole_mesh_faults}) {
    for (const auto& [label, evidence] : *group) {
      report.rules.push_back(evidence.report(registry, options.shrink ? &freedom : nullptr, random.bits()));
      report.rules.back().whole_mesh = group == &findings.whole_mesh_faults;
    }
  }
  if (op.base_or_self().cache_key) {
    std::vector<Example> base_examples;
    for (const Example& example : examples) base_examples.push_back(lowered(example));
    report.key_faults = check_cache_key(registry, base_examples, random.bits());
  }
  return report;
}

}  // namespace

StrategyReport check_strategy(const Registry& registry, const Op& op, const StrategyOptions& options) {
  return report_on(registry, op, draw_examples(registry, op, options.seed, options.calls), options);
}

StrategyReport check_strategy(const Registry& registry, const Example& example, const StrategyOptions& options) {
  const std::vector<Example> repeated(static_cast<size_t>(options.calls), runnable(registry, example));
  return report_on(registry, example.call.op(), repeated, options);
}

}  // namespace shardsim
