#include "sim/report/ledger.hpp"

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "sim/report/files.hpp"
#include "sim/report/markup.hpp"
#include "sim/report/terminal.hpp"
#include "tensor/error.hpp"

namespace shardsim {
namespace {

BaselineEntry entry_for(const Row& row, std::string finding) {
  return {std::filesystem::path(row.file).filename().string(), row.name, std::move(finding)};
}

std::vector<BaselineEntry> findings_of(const Row& row) {
  if (row.status != Row::Status::fail) return {};
  if (row.findings.empty()) return {entry_for(row, "fail")};
  std::vector<BaselineEntry> entries;
  for (const std::string& finding : row.findings) entries.push_back(entry_for(row, finding));
  return entries;
}

std::vector<BaselineEntry> findings_of(const std::vector<Row>& rows) {
  std::vector<BaselineEntry> entries;
  for (const Row& row : rows) {
    for (BaselineEntry& entry : findings_of(row)) entries.push_back(std::move(entry));
  }
  return entries;
}

struct Tally {
  int64_t passed = 0;
  int64_t failed = 0;
  int64_t known = 0;
  int64_t invalid = 0;
  int64_t untested = 0;
  int64_t unchecked = 0;
  int64_t rows_with_unchecked = 0;
  double seconds = 0;
};

Tally tally(const std::vector<Row>& rows, const Ledger& ledger) {
  Tally sum;
  for (const Row& row : rows) {
    sum.seconds += row.seconds;
    sum.unchecked += std::ssize(row.unchecked);
    if (!row.unchecked.empty()) ++sum.rows_with_unchecked;
    if (row.status == Row::Status::pass) ++sum.passed;
    if (row.status == Row::Status::fail) ++(ledger.is_known(row) ? sum.known : sum.failed);
    if (row.status == Row::Status::invalid) ++sum.invalid;
    if (row.status == Row::Status::untested) ++sum.untested;
  }
  return sum;
}

/// Numbers namesakes, since GitLab shows only the last of them and so would hide a failure.
class UniqueNames {
 public:
  std::string claim(const std::string& name) {
    std::string unique = name;
    int64_t& namesakes = namesakes_[name];
    while (!taken_.insert(unique).second) unique = fmt::format("{} ({})", name, ++namesakes + 1);
    return unique;
  }

 private:
  std::set<std::string> taken_;
  std::map<std::string, int64_t> namesakes_;
};

std::string junit_case(const Row& row, bool known, const std::string& suite, UniqueNames& names) {
  std::string xml = fmt::format(R"(    <testcase name="{}" classname="{}" time="{:.6f}")",
                                names.claim(escape_markup(printable(row.name))),
                                escape_markup(row.file.empty() ? suite : row.file), row.seconds);
  if (!row.file.empty()) xml += fmt::format(R"( file="{}" line="{}")", escape_markup(row.file), row.line);
  std::string children;
  if (row.status != Row::Status::pass) {
    const char* element = known || row.status == Row::Status::untested ? "skipped"
                          : row.status == Row::Status::fail            ? "failure"
                                                                       : "error";
    children = fmt::format("      <{0} message=\"{1}{2}\">{3}</{0}>\n", element, known ? "in the baseline: " : "",
                           escape_markup(row.message), escape_markup(row.details));
  }
  std::string unchecked;
  for (const auto& [subject, reason] : row.unchecked)
    unchecked += fmt::format("unchecked: {}: {}\n", printable(subject), printable(reason));
  if (!unchecked.empty()) children += fmt::format("      <system-out>{}</system-out>\n", escape_markup(unchecked));
  return children.empty() ? xml + "/>\n" : fmt::format("{}>\n{}    </testcase>\n", xml, children);
}

}  // namespace

std::string_view to_string(Row::Status status) {
  constexpr std::string_view kNames[] = {"pass", "fail", "invalid", "untested"};
  return kNames[static_cast<int>(status)];
}

Ledger::Ledger(std::string command, std::string noun, LedgerFiles files)
    : command_(std::move(command)), noun_(std::move(noun)), files_(std::move(files)) {
  if (!files_.baseline.empty()) known_ = read_baseline(files_.baseline);
  if (!files_.junit.empty()) check_writable(files_.junit);
  if (!files_.write_baseline.empty()) check_writable(files_.write_baseline);
}

bool Ledger::is_known(const Row& row) const {
  const std::vector<BaselineEntry> findings = findings_of(row);
  return !findings.empty() && std::all_of(findings.begin(), findings.end(), [&](const BaselineEntry& finding) {
    return std::binary_search(known_.begin(), known_.end(), finding);
  });
}

Ledger::Closing Ledger::close() const {
  Closing closing;
  if (!files_.junit.empty()) try_to_write(files_.junit, junit_xml(), closing.errors);
  if (rows_.empty())
    return {kExitBadInput, fmt::format("no {} found, so nothing was verified\n", noun_), closing.errors};

  if (!files_.baseline.empty()) closing.summary = compare_with_baseline();
  if (!files_.write_baseline.empty() &&
      try_to_write(files_.write_baseline, baseline_text(findings_of(rows_)), closing.errors)) {
    closing.summary += fmt::format("wrote the baseline {}\n", printable(files_.write_baseline));
  }
  const Tally sum = tally(rows_, *this);
  if (sum.failed > 0 || sum.passed + sum.known == 0) closing.exit_status = kExitFailed;
  if (sum.invalid > 0 || !closing.errors.empty()) closing.exit_status = kExitBadInput;

  closing.summary += fmt::format("{}: {} passed", counted(static_cast<int64_t>(rows_.size()), noun_), sum.passed);
  if (sum.failed > 0) closing.summary += fmt::format(", {} failed", sum.failed);
  if (sum.known > 0) closing.summary += fmt::format(", {} known from the baseline", sum.known);
  if (sum.invalid > 0) closing.summary += fmt::format(", {} invalid", sum.invalid);
  if (sum.untested > 0) closing.summary += fmt::format(", {} untested", sum.untested);
  if (sum.unchecked > 0)
    closing.summary +=
        fmt::format("; {} unchecked in {}", counted(sum.unchecked, "part"), counted(sum.rows_with_unchecked, noun_));
  closing.summary += '\n';
  return closing;
}

std::string Ledger::compare_with_baseline() const {
  const auto describe = [](std::string_view change, const BaselineEntry& entry) {
    return fmt::format("{}: {}: {}\n", change, printable(entry.name), printable(entry.finding));
  };
  std::set<BaselineEntry> judged;
  for (const Row& row : rows_) {
    if (row.status == Row::Status::pass || row.status == Row::Status::fail) judged.insert(entry_for(row, ""));
  }
  std::string text;
  std::set<BaselineEntry> found;
  for (const BaselineEntry& entry : findings_of(rows_)) {
    if (found.insert(entry).second && !std::binary_search(known_.begin(), known_.end(), entry))
      text += describe("new", entry);
  }
  int64_t not_run = 0;
  for (const BaselineEntry& entry : known_) {
    if (!judged.contains({entry.file, entry.name, ""})) {
      ++not_run;
    } else if (!found.contains(entry)) {
      text += describe("gone", entry);
    }
  }
  if (not_run > 0) text += fmt::format("not checked in this run: {} of the baseline\n", counted(not_run, "finding"));
  return text;
}

std::string Ledger::junit_xml() const {
  // A report with no test at all would show as green.
  const std::vector<Row> nothing = {
      {.name = fmt::format("no {} found", noun_), .status = Row::Status::invalid, .message = "nothing was verified"}};
  const std::vector<Row>& rows = rows_.empty() ? nothing : rows_;
  const Tally sum = tally(rows, *this);
  const std::string suite = "shardsim " + command_;
  const std::string attributes =
      fmt::format(R"(name="{}" tests="{}" failures="{}" errors="{}" skipped="{}" time="{:.6f}")", suite, rows.size(),
                  sum.failed, sum.invalid, sum.known + sum.untested, sum.seconds);
  std::string xml =
      fmt::format("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {0}>\n  <testsuite {0}>\n", attributes);
  UniqueNames names;
  for (const Row& row : rows) xml += junit_case(row, is_known(row), suite, names);
  return xml + "  </testsuite>\n</testsuites>\n";
}

}  // namespace shardsim
