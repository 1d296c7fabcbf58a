#include "sim/report/reporter.hpp"

#include <chrono>

#include "sim/report/files.hpp"
#include "sim/report/html_page.hpp"
#include "sim/report/result_text.hpp"
#include "sim/report/terminal.hpp"
#include "sim/scenario/text.hpp"

namespace shardsim {
namespace {

/// Names the statement, not its number or its comment, so that edits elsewhere do not make a failure new.
std::string finding_of(const ScenarioResult& result) {
  std::string finding(to_string(result.failure->kind));
  const std::string_view text = result.failing_text;
  if (!text.empty()) finding += fmt::format(" at {}", trimmed(text.substr(0, text.find('#'))));
  return finding;
}

Row row_for(const ScenarioResult& result, const std::string& repeat_command) {
  Row row{.name = result.name, .file = result.source.file, .line = location_of(result).line, .seconds = result.seconds};
  if (result.status == Status::invalid) {
    row.status = Row::Status::invalid;
    row.message = result.error;
  } else if (result.status == Status::fail) {
    row.status = Row::Status::fail;
    row.findings = {finding_of(result)};
    row.message = fmt::format("{}: {}", headline(*result.failure), result.failure->message);
  }
  if (result.status != Status::pass) row.details = explain_result(result, repeat_command);
  return row;
}

std::string pass_line(const ScenarioResult& result) {
  std::string note = result.failure ? fmt::format("as expected, {}", headline(*result.failure)) : traffic_text(result);
  if (result.drift) note += fmt::format(", drift {:.2g}", *result.drift);
  return fmt::format("{}  {}  {}\n", paint(Color::green, "pass"), printable(result.name),
                     paint(Color::dim, "(" + note + ")"));
}

std::string indented(std::string_view text) {
  std::string shifted;
  for (const std::string_view line : split_lines(text)) shifted += fmt::format("      {}\n", line);
  return shifted;
}

class SuiteReporter final : public Reporter {
 public:
  explicit SuiteReporter(ReportOptions options)
      : options_(std::move(options)), ledger_("run", "scenario", options_.files), progress_(options_.records) {
    if (!options_.html.empty()) check_writable(options_.html);
  }

  void add(const ScenarioResult& result, std::optional<uint64_t> schedule) override {
    const std::string repeat = result.failure ? repeat_command(result, schedule) : "";
    Row row = row_for(result, repeat);
    const bool known = ledger_.is_known(row);
    print(result, row, known);
    if (!options_.html.empty()) page_.add(result, known, repeat);
    ledger_.add(std::move(row));
    progress_.advance();
  }

  void recall(const ScenarioResult& result) override {
    const std::string repeat = result.failure ? repeat_command(result, {}) : "";
    Row row = row_for(result, repeat);
    if (!options_.html.empty()) page_.add(result, ledger_.is_known(row), repeat);
    ledger_.add(std::move(row));
  }

  void pass_over(Document::State why) override {
    ++(why == Document::State::filtered_out ? filtered_out_ : other_kind_);
    progress_.advance();
  }

  int finish() override {
    const Ledger::Closing closing = ledger_.close();
    if (!options_.html.empty()) write_file_atomically(options_.html, page_.render(closing.summary));

    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - options_.started;
    std::string summary = fmt::format("{} ({:.2f} s)\n", trimmed(closing.summary), elapsed.count());
    if (filtered_out_ > 0)
      summary = fmt::format("left out by --filter: {}\n", counted(filtered_out_, "record")) + summary;
    if (other_kind_ > 0)
      summary = fmt::format("left out as rule files or baselines: {}\n", counted(other_kind_, "record")) + summary;
    if (!options_.json) {
      print_out("\n" + summary);
    } else if (closing.exit_status == kExitBadInput || !options_.files.baseline.empty()) {
      print_error(summary);
    }
    return closing.exit_status;
  }

 private:
  std::string repeat_command(const ScenarioResult& result, std::optional<uint64_t> schedule) const {
    std::vector<std::string> words = options_.command;
    words.push_back(result.source.file.starts_with('-') ? "./" + result.source.file : result.source.file);
    if (!result.name.empty()) words.insert(words.end(), {"--filter", result.name});
    words.insert(words.end(), options_.flags.begin(), options_.flags.end());
    if (schedule) words.insert(words.end(), {"--schedule-seed", std::to_string(*schedule)});
    return shell_command(words);
  }

  void print(const ScenarioResult& result, const Row& row, bool known) const {
    const std::string name = printable(result.name);
    if (options_.json) {
      print_out(to_json(result) + "\n");
    } else if (result.status == Status::pass) {
      print_out(pass_line(result));
    } else if (result.status == Status::invalid) {
      print_out(fmt::format("{}  {}\n", paint(Color::red, "INVALID"), name));
    } else if (known) {
      print_out(fmt::format("{} {}  {}\n", paint(Color::yellow, "known"), name,
                            paint(Color::dim, "(" + headline(*result.failure) + ")")));
    } else {
      print_out(fmt::format("{}  {}\n{}", paint(Color::red, "FAIL"), paint(Color::bold, name), indented(row.details)));
    }
    if (result.status == Status::invalid) print_error(row.details);
  }

  ReportOptions options_;
  Ledger ledger_;
  HtmlPage page_;
  ProgressBar progress_;
  int64_t filtered_out_ = 0;
  int64_t other_kind_ = 0;
};

}  // namespace

std::unique_ptr<Reporter> make_reporter(ReportOptions options) {
  return std::make_unique<SuiteReporter>(std::move(options));
}

ScenarioResult invalid_result(const Document& document) {
  ScenarioResult result;
  result.name = document.name;
  result.source = document.source;
  result.status = Status::invalid;
  result.error = document.error;
  return result;
}

}  // namespace shardsim
