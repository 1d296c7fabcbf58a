#include "sim/report/report.hpp"

#include <algorithm>
#include <chrono>
#include <utility>

#include "sim/report/files.hpp"
#include "sim/report/result_text.hpp"
#include "sim/scenario/text.hpp"

namespace shardsim {
namespace {

constexpr std::string_view kIndent = "      ";

bool is_baseline(const std::string& path) {
  try {
    read_baseline(path);
    return true;
  } catch (const InvalidInput&) {
    return false;
  }
}

ReportOptions with_outputs_checked(ReportOptions options) {
  const LedgerFiles& files = options.files;
  options.inputs.push_back(files.baseline);
  const std::vector<std::string> outputs = {files.junit, options.html, options.emit.path, files.write_baseline};
  check_all_differ(outputs);
  for (const std::string& output : outputs) {
    // A baseline is meant to be renewed, also where it lies among the inputs.
    if (is_one_of(output, options.inputs) && !(output == files.write_baseline && is_baseline(output)))
      reject("{}: this file is an input, and the report would replace it; name another file", output);
  }
  for (const std::string& path : {options.html, options.emit.path}) {
    if (!path.empty()) check_writable(path);
  }
  if (!options.out) options.out = print_out;
  if (!options.error) options.error = print_error;
  return options;
}

void add_unchecked(Outcome& outcome, const std::vector<Unchecked>& more) {
  if (more.empty()) return;
  outcome.row.unchecked.insert(outcome.row.unchecked.end(), more.begin(), more.end());
  set_json(outcome, parse_json(outcome.json));
}

void fail_for_unchecked(Outcome& outcome) {
  Row& row = outcome.row;
  if (row.unchecked.empty() || row.status == Row::Status::invalid) return;
  for (const Unchecked& entry : row.unchecked) row.findings.push_back("unchecked: " + entry.subject);
  if (std::exchange(row.status, Row::Status::fail) == Row::Status::fail) return;
  row.message = fmt::format("not checked: {}: {}", row.unchecked[0].subject, row.unchecked[0].reason);
  outcome.text = fmt::format("{}  {}  {}\n", paint(Color::red, "FAIL"), paint(Color::bold, printable(row.name)),
                             paint(Color::dim, "(not all was checked)"));
  const Node before = parse_json(outcome.json);
  Node fields = Node::map();
  for (const Node::Entry& entry : before.entries("a row")) {
    if (entry.key != "status") fields.set(entry.key, entry.value);
  }
  set_json(outcome, fields);
}

std::string unchecked_text(const std::vector<Unchecked>& unchecked) {
  constexpr size_t kListed = 12;
  std::string text;
  for (size_t index = 0; index < std::min(unchecked.size(), kListed); ++index) {
    text += fmt::format("{}{}  {}: {}\n", kIndent, paint(Color::yellow, "unchecked"),
                        printable(unchecked[index].subject), printable(unchecked[index].reason));
  }
  if (unchecked.size() > kListed)
    text += fmt::format("{}and {} more, which --json lists\n", kIndent, unchecked.size() - kListed);
  return text;
}

Outcome outcome_of(const ScenarioResult& result, const std::string& repeat_command, const ReportOptions& options) {
  Outcome outcome{row_of(result, repeat_command)};
  // For a small scenario, its JSON costs a tenth as much as its run.
  if (options.json || options.collect || options.also_unchecked || options.fail_unchecked) {
    outcome.json = to_json(result) + '\n';
  }
  const Row& row = outcome.row;
  const std::string name = printable(result.name);
  if (result.status == Status::invalid) {
    outcome.text = fmt::format("{}  {}\n", paint(Color::red, "INVALID"), name);
    outcome.error_text = row.details;
  } else if (result.status == Status::fail) {
    outcome.text =
        fmt::format("{}  {}\n{}", paint(Color::red, "FAIL"), paint(Color::bold, name), indented(row.details, kIndent));
  } else {
    outcome.text =
        fmt::format("{}  {}  {}\n", paint(Color::green, "pass"), name, paint(Color::dim, '(' + row.message + ')'));
  }
  return outcome;
}

}  // namespace

Report::Report(ReportOptions options)
    : options_(with_outputs_checked(std::move(options))),
      ledger_(options_.name, options_.noun, options_.files),
      progress_(options_.records) {}

bool Report::add(Outcome outcome) { return take(std::move(outcome), true); }

void Report::recall(Outcome outcome) { take(std::move(outcome), false); }

void Report::add(const ScenarioResult& result, std::optional<uint64_t> schedule) {
  take(outcome_of(result, repeat_command(result, schedule), options_), true, &result);
}

void Report::recall(const ScenarioResult& result) {
  take(outcome_of(result, repeat_command(result, {}), options_), false, &result);
}

void Report::pass_over(Document::State why) {
  ++(why == Document::State::filtered_out ? filtered_out_ : other_kind_);
  progress_.advance();
}

bool Report::take(Outcome outcome, bool prints, const ScenarioResult* scenario) {
  if (outcome.state != Document::State::ready) {
    pass_over(outcome.state);
    return false;
  }
  if (options_.also_unchecked) add_unchecked(outcome, options_.also_unchecked(outcome.row));
  if (options_.fail_unchecked) fail_for_unchecked(outcome);
  const bool known = ledger_.is_known(outcome.row);
  outcome.text += unchecked_text(outcome.row.unchecked);
  if (prints) print(outcome, known);
  if (options_.collect) options_.collect(outcome, known);
  if (!options_.html.empty()) page_.add_row(outcome.row, known, scenario, outcome.html);
  scenarios_ += outcome.scenarios;
  ledger_.add(std::move(outcome.row));
  progress_.advance();
  return known;
}

void Report::print(const Outcome& outcome, bool known) {
  const Row& row = outcome.row;
  if (options_.json) {
    options_.out(outcome.json);
  } else if (known) {
    options_.out(fmt::format("{} {}  {}\n", paint(Color::yellow, "known"), printable(row.name),
                             paint(Color::dim, printable('(' + joined(row.findings, "; ") + ')'))));
  } else if (!outcome.text.empty()) {
    options_.out((std::exchange(has_printed_, true) && options_.spaced ? "\n" : "") + outcome.text);
  }
  if (!outcome.error_text.empty()) options_.error(outcome.error_text);
}

int Report::finish() {
  Ledger::Closing closing = ledger_.close();
  const auto write = [&](const std::string& path, const std::string& text) {
    return try_to_write(path, text, closing.errors);
  };
  if (!options_.html.empty()) write(options_.html, page_.render(closing.summary));

  const ReportOptions::Emit& emit = options_.emit;
  std::string note;
  if (!emit.path.empty() && scenarios_.empty()) note = emit.if_empty;
  if (!emit.path.empty() && !scenarios_.empty() && write(emit.path, scenarios_)) note = emit.if_written;

  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - options_.started;
  std::string summary;
  if (other_kind_ > 0) {
    summary += fmt::format("left out as {} or baselines: {}\n",
                           options_.noun == "scenario" ? "rule files" : "scenarios", counted(other_kind_, "record"));
  }
  if (filtered_out_ > 0) summary += fmt::format("left out by --filter: {}\n", counted(filtered_out_, "record"));
  summary += fmt::format("{} ({:.2f} s)\n{}", trimmed(closing.summary), elapsed.count(), note);
  print_summary(summary, closing.exit_status == kExitBadInput || !options_.files.baseline.empty() || !note.empty());
  if (!closing.errors.empty()) reject("{}", joined(closing.errors, "; "));
  return closing.exit_status;
}

void Report::print_summary(const std::string& summary, bool needs_attention) const {
  using Summary = ReportOptions::Summary;
  if (!options_.json && options_.summary != Summary::if_needed) {
    options_.out('\n' + summary);
  } else if (needs_attention || options_.summary == Summary::always) {
    options_.error(summary);
  }
}

std::string Report::repeat_command(const ScenarioResult& result, std::optional<uint64_t> schedule) const {
  // Another command has such a result only for a process that was lost.
  if (!result.failure || options_.name != "run") return "";
  if (options_.command.empty()) {
    return fmt::format("with {}{}", joined(options_.flags, ", "),
                       schedule ? fmt::format(", schedule_seed={}", *schedule) : "");
  }
  std::vector<std::string> words = options_.command;
  words.push_back(result.source.file.starts_with('-') ? "./" + result.source.file : result.source.file);
  if (!result.name.empty()) words.insert(words.end(), {"--filter", result.name});
  words.insert(words.end(), options_.flags.begin(), options_.flags.end());
  if (schedule) words.insert(words.end(), {"--schedule-seed", std::to_string(*schedule)});
  return shell_command(words);
}

std::unique_ptr<Reporter> make_reporter(ReportOptions options) { return std::make_unique<Report>(std::move(options)); }

ScenarioResult invalid_result(const Document& document) {
  ScenarioResult result;
  result.name = document.name;
  result.source = document.source;
  result.status = Status::invalid;
  result.error = document.error;
  return result;
}

}  // namespace shardsim
