#include "sim/report/baseline.hpp"

#include <algorithm>

#include "sim/scenario/records.hpp"
#include "sim/scenario/text.hpp"

namespace shardsim {
namespace {

constexpr int kVersion = 1;

std::vector<BaselineEntry> read_entries(const std::string& text) {
  const bool is_baseline = text.find(kBaselineKey) != std::string::npos;
  if (!is_baseline) reject("this is not a baseline");
  const Node root = parse_json(text);
  const Node& version = root.require(kBaselineKey, "a baseline");
  if (version.integer("its version") != kVersion) {
    reject_at(version.line(), "the baseline has version {}, and this shardsim reads version {}", version.text(""),
              kVersion);
  }
  std::vector<BaselineEntry> entries;
  for (const Node& entry : root.require("findings", "a baseline").items("'findings'")) {
    const auto field = [&](const char* key) { return entry.require(key, "a finding").text(key); };
    entries.push_back({entry.find("file") != nullptr ? field("file") : "", field("name"), field("finding")});
  }
  return entries;
}

}  // namespace

std::vector<BaselineEntry> read_baseline(const std::string& path) {
  std::vector<BaselineEntry> entries;
  try {
    at_line(0, "", [&] { entries = read_entries(read_text_file(path)); });
  } catch (const InvalidAt& error) {
    reject("{}: {}; --write-baseline makes a baseline", to_string(SourceLocation{path, error.line()}), error.what());
  }
  std::sort(entries.begin(), entries.end());
  return entries;
}

std::string baseline_text(std::vector<BaselineEntry> entries) {
  std::sort(entries.begin(), entries.end());
  entries.erase(std::unique(entries.begin(), entries.end()), entries.end());
  std::vector<std::string> lines;
  for (const BaselineEntry& entry : entries) {
    lines.push_back("\n  " +
                    to_json(Node::map().set("file", entry.file).set("name", entry.name).set("finding", entry.finding)));
  }
  return fmt::format("{{\"{}\": {}, \"findings\": [{}\n]}}\n", kBaselineKey, kVersion, joined(lines, ","));
}

}  // namespace shardsim
