#include <utility>

#include "cli/record_loop.hpp"
#include "sim/checker/discover.hpp"
#include "sim/checker/rule_file.hpp"

namespace shardsim::cli {

int discover_command(const Context& context) {
  const Options& options = context.options;
  RecordLoop loop(context, "rule file");
  // Standard output stays a rule file.
  loop.options().report.summary = ReportOptions::Summary::if_needed;
  const auto with_errors_apart = [&](Outcome outcome) {
    if (outcome.row.status == Row::Status::invalid && !options.json) std::swap(outcome.text, outcome.error_text);
    return outcome;
  };
  loop.for_each_record([&](const Record& record) {
    return with_errors_apart(discover_record(context.registry, record, options.seed, options.filter));
  });
  for (const Op* op : select_ops(context.registry, options.ops, false)) {
    if (op->name.find(options.filter) == std::string::npos) continue;
    loop.add({[&, op] { return with_errors_apart(discover_op(context.registry, *op, options.seed)); }, op->name});
  }
  return loop.run();
}

}  // namespace shardsim::cli
