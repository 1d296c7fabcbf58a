#include "cli/commands.hpp"
#include "sim/checker/discover.hpp"
#include "sim/checker/rule_file.hpp"
#include "sim/report/terminal.hpp"
#include "sim/suite/job_input.hpp"

namespace shardsim::cli {

int discover_command(const Context& context) {
  const Options& options = context.options;
  const std::vector<Record> records = find_records_together(context.job, options.paths);
  std::vector<const Op*> ops = select_ops(context.registry, options.ops, false);
  std::erase_if(ops, [&](const Op* op) { return op->name.find(options.filter) == std::string::npos; });

  const auto discover = [&](int64_t task) {
    const auto index = static_cast<size_t>(task);
    return index < records.size() ? discover_record(context.registry, records[index], options.seed, options.filter)
                                  : discover_op(context.registry, *ops[index - records.size()], options.seed);
  };
  int64_t rows = 0;
  bool all_valid = true;
  spread_over_job(context.job, std::ssize(records) + std::ssize(ops), discover, [&](const Outcome& outcome) {
    if (outcome.json.empty()) return true;
    ++rows;
    const bool valid = outcome.row.status != Row::Status::invalid;
    all_valid = all_valid && valid;
    // Standard output stays a rule file.
    (options.json || valid ? print_out : print_error)(options.json ? outcome.json : outcome.text);
    return true;
  });
  if (context.prints() && rows == 0) reject("there is no rule file or op to search");
  return all_valid ? kExitPassed : kExitBadInput;
}

}  // namespace shardsim::cli
