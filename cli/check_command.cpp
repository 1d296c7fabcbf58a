#include <algorithm>

#include "cli/record_loop.hpp"
#include "sim/checker/check_outcome.hpp"
#include "sim/checker/rule_file.hpp"
#include "sim/report/files.hpp"
#include "sim/report/terminal.hpp"

namespace shardsim::cli {
namespace {

/// Every rule is listed while there are no more rule files, or named ops, than this.
constexpr size_t kFewRows = 4;

/// A variant shares its base's rules, so its own samples need only show that it is wired to them.
int calls_for(const Op& op, const Options& options) {
  if (options.calls) return *options.calls;
  if (op.base != nullptr) return options.all ? 8 : 24;
  return options.all ? 64 : 160;
}

std::vector<const Op*> ops_to_check(const Context& context) {
  const Options& options = context.options;
  std::vector<const Op*> ops =
      options.all ? context.registry.ops() : select_ops(context.registry, options.ops, !options.no_variants);
  std::erase_if(ops, [&](const Op* op) { return op->name.find(options.filter) == std::string::npos; });
  return ops;
}

void ask_for_replays(const Options& options, RecordLoop& loop) {
  std::vector<std::string> replay = {options.program, "run", options.emit};
  for (std::string& word : plugin_flags(options)) replay.push_back(std::move(word));
  ReportOptions& report = loop.options().report;
  report.emit = {options.emit, fmt::format("replay: {}\n", shell_command(replay)),
                 fmt::format("no rule was refuted, so {} was not written\n", printable(options.emit))};
  // An earlier run's replays may lie in a folder that is searched. They are scenarios, and so no input.
  const auto is_earlier_replays = [&](const std::string& input) {
    return is_one_of(options.emit, {input}) &&
           std::none_of(loop.records().begin(), loop.records().end(), [&](const Record& record) {
             return record.source.file == input &&
                    record.open(DocumentKind::rule_file).state != Document::State::other_kind;
           });
  };
  const auto first_file = report.inputs.begin() + std::ssize(options.plugins);
  report.inputs.erase(std::remove_if(first_file, report.inputs.end(), is_earlier_replays), report.inputs.end());
}

}  // namespace

int check_command(const Context& context) {
  const Options& options = context.options;
  RecordLoop loop(context, "check");
  const std::vector<const Op*> ops = ops_to_check(context);
  ReportOptions& report = loop.options().report;
  if (ops.empty() || loop.records().empty()) report.noun = ops.empty() ? "rule file" : "op";
  report.summary = ReportOptions::Summary::always;
  if (!options.emit.empty()) ask_for_replays(options, loop);

  const auto row_options = [&](bool few) {
    return RowOptions{options.seed, options.filter, few || context.embedding != nullptr, !options.emit.empty()};
  };
  loop.for_each_record([&](const Record& record) {
    return check_record(context.registry, record, row_options(loop.records().size() <= kFewRows));
  });
  for (const Op* op : ops) {
    const bool few = !options.all && options.ops.size() <= kFewRows && (op->base == nullptr || op == ops[0]);
    const int calls = calls_for(*op, options);
    loop.add({.compute = [&, op, few, calls] { return check_op(context.registry, *op, calls, row_options(few)); },
              .name = op->name,
              .work = calls});
  }
  return loop.run();
}

}  // namespace shardsim::cli
