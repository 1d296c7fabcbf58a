#include "cli/commands.hpp"
#include "sim/checker/check_outcome.hpp"
#include "sim/checker/rule_file.hpp"
#include "sim/report/files.hpp"
#include "sim/report/terminal.hpp"
#include "sim/suite/job_input.hpp"

namespace shardsim::cli {
namespace {

/// Every rule is listed while there are no more rule files, or named ops, than this.
constexpr size_t kFewRows = 4;

/// A variant shares its base's rules, so its own samples need only show that it is wired to them.
int calls_for(const Op& op, const Options& options) {
  if (op.base != nullptr) return options.all ? 8 : 24;
  return options.all ? 64 : 160;
}

std::vector<const Op*> ops_to_check(const Context& context) {
  const Options& options = context.options;
  std::vector<const Op*> ops = options.all ? context.registry.ops() : select_ops(context.registry, options.ops, true);
  std::erase_if(ops, [&](const Op* op) { return op->name.find(options.filter) == std::string::npos; });
  return ops;
}

}  // namespace

int check_command(const Context& context) {
  const Options& options = context.options;
  const std::vector<Record> records = find_records_together(context.job, options.paths);
  const std::vector<const Op*> ops = ops_to_check(context);
  Ledger ledger("check",
                ops.empty()       ? "rule file"
                : records.empty() ? "op"
                                  : "check",
                {options.junit, options.baseline, options.write_baseline});
  if (!options.emit.empty()) check_writable(options.emit);

  const auto check = [&](int64_t task) {
    const auto index = static_cast<size_t>(task);
    RowOptions row{options.seed, options.filter, records.size() <= kFewRows, !options.emit.empty()};
    if (index < records.size()) return check_record(context.registry, records[index], row);
    const Op& op = *ops[index - records.size()];
    row.verbose = !options.all && options.ops.size() <= kFewRows && (op.base == nullptr || &op == ops[0]);
    return check_op(context.registry, op, calls_for(op, options), row);
  };
  const auto weight = [&](int64_t task) {
    return task < std::ssize(records) ? 0 : calls_for(*ops[static_cast<size_t>(task) - records.size()], options);
  };
  std::string scenarios;
  const auto report = [&](Outcome outcome) {
    if (outcome.json.empty()) return true;
    print_out(options.json ? outcome.json : outcome.text);
    scenarios += outcome.scenarios;
    ledger.add(std::move(outcome.row));
    return true;
  };
  spread_over_job(context.job, std::ssize(records) + std::ssize(ops), check, report, weight);
  if (!context.prints()) return kExitPassed;

  Ledger::Closing closing = ledger.close();
  if (!scenarios.empty()) {
    write_file_atomically(options.emit, scenarios);
    std::vector<std::string> replay = {options.program, "run", options.emit};
    for (const std::string& plugin : options.plugins) replay.insert(replay.end(), {"--plugin", plugin});
    closing.summary += fmt::format("replay: {}\n", shell_command(replay));
  } else if (!options.emit.empty()) {
    closing.summary += fmt::format("no rule was refuted, so {} was not written\n", printable(options.emit));
  }
  (options.json ? print_error : print_out)(closing.summary);
  return closing.exit_status;
}

}  // namespace shardsim::cli
