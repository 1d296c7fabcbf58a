#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "sim/scenario/node.hpp"
#include "sim/scenario/scenario.hpp"

namespace shardsim {

enum class DocumentKind : uint8_t { scenario, rule_file };

/// The key that marks a JSON file as a baseline, which may lie among the scenarios that it lists.
inline constexpr std::string_view kBaselineKey = "shardsim_baseline";

/// A parsed record.
struct Document {
  enum class State : uint8_t {
    ready,
    invalid,
    /// Its name does not hold the filter's text.
    filtered_out,
    /// A rule file where scenarios are wanted, the reverse, or a baseline, met while searching a folder.
    other_kind,
  };

  State state = State::ready;
  /// Its `name`; by default the file's, with the line if the file holds several records.
  std::string name;
  /// Where it starts; if it is invalid, where the error is.
  SourceLocation source;
  Node root;
  std::string error;

  /// Calls `read` with the root if the document is ready. An error that it raises makes the document
  /// invalid. Returns whether it is still ready.
  bool interpret(FunctionRef<void(const Node&)> read);
};

/// A YAML document, a JSON file or a line of JSON Lines, not yet parsed. Any thread may open it.
struct Record {
  SourceLocation source;
  std::string_view text;
  /// Keeps `text` alive.
  std::shared_ptr<const std::string> file_text;
  bool is_json = false;
  bool alone_in_file = true;
  bool from_folder = false;
  /// Why its file cannot be read, if so.
  std::string error = {};

  /// Bad input gives an invalid document, never an exception.
  Document open(DocumentKind wanted, std::string_view filter = {}) const;
};

/// The records of the files, and of the `.yaml`, `.yml`, `.json` and `.jsonl` files under the folders, in
/// sorted order. Rejects a path that does not exist. An empty or unreadable file gives one invalid record.
std::vector<Record> find_records(const std::vector<std::string>& paths);

/// The records of `text`, as if a file of that name held it.
std::vector<Record> split_records(const std::string& file, std::string text);

/// A file's text as UTF-8 with `\n` line ends, whether saved so, with a byte-order mark, or as UTF-16.
std::string read_text_file(const std::string& path);

/// `file:line`, or `file` if the line is 0.
std::string to_string(const SourceLocation& source);

}  // namespace shardsim
