// The commands.

#include <algorithm>

#include "python/binding/binding.hpp"
#include "python/binding/job.hpp"
#include "sim/checker/check_outcome.hpp"
#include "sim/checker/discover.hpp"
#include "sim/checker/rule_file.hpp"
#include "sim/explain/explain.hpp"
#include "sim/report/reporter.hpp"
#include "sim/report/result_text.hpp"
#include "sim/scenario/reader.hpp"
#include "sim/suite/job_input.hpp"
#include "tensor/parallel.hpp"

namespace shardsim::python {
namespace {

/// A path; or a file name, and the text that stands for the file.
using Source = std::pair<std::string, std::optional<std::string>>;
/// For each record: its JSON row, its report for a person, and what is wrong (in a run, the failing line).
using Printed = std::vector<std::vector<std::string>>;

std::vector<Record> records_of(const std::vector<Source>& sources) {
  std::vector<Record> records;
  for (const auto& [file, text] : sources) {
    const std::vector<Record> found = text ? split_records(file, *text) : find_records({file});
    records.insert(records.end(), found.begin(), found.end());
  }
  return records;
}

std::string report_of(const ScenarioResult& result, uint64_t seed) {
  if (result.status == Status::pass) return fmt::format("PASS {}: {}", result.name, traffic_text(result));
  return fmt::format("{} {}\n{}", result.status == Status::fail ? "FAIL" : "INVALID", result.name,
                     explain_result(result, fmt::format("with seed={}", seed)));
}

Printed run(PythonRegistry& registry, const std::vector<Source>& sources, const std::string& filter,
            const std::vector<int>& mesh, uint64_t seed, bool strict, bool drift, double timeout) {
  Job job(timeout);
  const std::vector<Record> records = records_of(sources);
  if (!all_have_the_same(job.all(), records, mix(seed, hash_text(filter)))) {
    reject("the processes of this job must all run the same scenarios, with one seed");
  }

  ScenarioRunner runner(registry.ops(), {.seed = seed, .strict = strict, .drift = drift, .observer = job.tracker()});
  Printed printed;
  for (const Record& record : records) {
    registry.run_engine([&] {
      Document document = record.open(DocumentKind::scenario, filter);
      const std::optional<Scenario> scenario = read_scenario(document, registry.ops(), {mesh});
      if (!scenario && document.state != Document::State::invalid) return;
      const auto team = scenario ? job.team(std::min(job.all().processes(), scenario->mesh.size())) : nullptr;
      if (job.tracker()) job.tracker()->begin(static_cast<int64_t>(printed.size()), document.name);
      const ScenarioResult result = team ? runner.run(*scenario, *team) : invalid_result(document);
      if (job.tracker()) job.tracker()->end();
      printed.push_back({to_json(result), report_of(result, seed), result.failing_text});
      for (std::string& text : printed.back()) text = job.all().broadcast(std::move(text));
    });
  }
  return printed;
}

/// One outcome for each record and each overload that `ops` names.
Printed outcomes_of(PythonRegistry& registry, const std::vector<Source>& sources, const std::vector<std::string>& ops,
                    FunctionRef<Outcome(const Record&)> of_record, FunctionRef<Outcome(const Op&)> of_op) {
  Printed printed;
  // Threads that take turns at the interpreter's lock need two to three times as long as one.
  const bool may_call_python = registry.ops().any_op([](const Op& op) { return !op.built_in; });
  const auto add = [&](FunctionRef<Outcome()> work) {
    Outcome outcome;
    const auto compute = [&] { outcome = work(); };
    registry.run_engine([&] { may_call_python ? on_this_thread_alone(compute) : compute(); });
    std::string cause;
    for (const std::string& finding : outcome.row.findings) cause += (cause.empty() ? "" : "; ") + finding;
    if (cause.empty() && outcome.row.status != Row::Status::pass) cause = outcome.row.message;
    if (!outcome.json.empty()) printed.push_back({outcome.json, outcome.text, cause});
  };
  for (const Record& record : records_of(sources)) add([&] { return of_record(record); });
  for (const Op* op : select_ops(registry.ops(), ops, false)) add([&] { return of_op(*op); });
  return printed;
}

Printed check(PythonRegistry& registry, const std::vector<Source>& sources, const std::vector<std::string>& ops,
              const std::string& filter, uint64_t seed, int calls) {
  const RowOptions options{.seed = seed, .filter = filter, .verbose = true};
  return outcomes_of(
      registry, sources, ops, [&](const Record& record) { return check_record(registry.ops(), record, options); },
      [&](const Op& op) { return check_op(registry.ops(), op, calls, options); });
}

Printed discover_rules(PythonRegistry& registry, const std::vector<Source>& sources,
                       const std::vector<std::string>& ops, const std::string& filter, uint64_t seed) {
  return outcomes_of(
      registry, sources, ops,
      [&](const Record& record) { return discover_record(registry.ops(), record, seed, filter); },
      [&](const Op& op) { return discover_op(registry.ops(), op, seed); });
}

Printed explain_scenarios(PythonRegistry& registry, const std::vector<Source>& sources, const std::string& filter,
                          const std::vector<int>& mesh, bool strict) {
  Printed printed;
  for (const Record& record : records_of(sources)) {
    registry.run_engine([&] {
      Document document = record.open(DocumentKind::scenario, filter);
      const std::optional<Scenario> scenario = read_scenario(document, registry.ops(), {mesh});
      if (!scenario && document.state != Document::State::invalid) return;
      Explanation found{.name = document.name, .outcome = Explanation::Outcome::invalid, .message = document.error};
      if (scenario) found = explain(*scenario, registry.ops(), {.strict = strict});
      printed.push_back({to_json(found), scenario ? to_text(found) : found.message, found.message});
    });
  }
  return printed;
}

}  // namespace
}  // namespace shardsim::python

PYBIND11_MODULE(_engine, module) {
  using namespace shardsim::python;
  module.attr("__version__") = SHARDSIM_VERSION;
  bind_ops(module);
  bind_audit(module);
  module.def("run", &run);
  module.def("check", &check);
  module.def("discover", &discover_rules);
  module.def("explain", &explain_scenarios);
  module.def("launched_by_mpi", &shardsim::launched_by_mpi);
  module.def("end_job", &end_job);
}
