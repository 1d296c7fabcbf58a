#pragma once

#include <string>
#include <string_view>

#include "sim/report/ledger.hpp"
#include "sim/scenario/records.hpp"

namespace shardsim {

class WireReader;
class WireWriter;

/// What became of one record, op or script, whichever command worked on it. A `Report` takes it from here.
struct Outcome {
  Row row;
  /// For `--json`, and for a person. Both are empty for a record that was passed over.
  std::string json = {};
  std::string text = {};
  /// Scenarios for the file of `--emit`, such as those that replay its failures.
  std::string scenarios = {};
  /// For standard error, with `--json` too.
  std::string error_text = {};
  /// Markup that follows the row's details on the HTML page, as from `html_table`.
  std::string html = {};
  /// Why the record was passed over, if it was.
  Document::State state = Document::State::ready;
};

/// Times `work`, which fills the outcome and the keys of its JSON row, and then calls `set_json`. An error
/// that it raises, a plugin's too, makes the outcome invalid, with the keys of `when_invalid`.
Outcome timed_outcome(const std::string& name, const SourceLocation& source,
                      FunctionRef<void(Outcome&, Node& json)> work, const Node& when_invalid = Node::map());

/// The same for a record, unless it is to be passed over. `work` gets a document that is ready.
Outcome outcome_of_record(const Record& record, DocumentKind kind, std::string_view filter,
                          FunctionRef<void(Document&, Outcome&, Node& json)> work,
                          const Node& when_invalid = Node::map());

/// Makes the JSON row from `fields` and the row's name, status, unchecked parts and seconds. A `status`
/// among the fields is the command's own word for the row's, as `planned` is for a pass.
void set_json(Outcome& outcome, const Node& fields);

Node unchecked_json(const std::vector<Unchecked>& unchecked);

void pack_outcome(WireWriter& wire, const Outcome& outcome);
Outcome unpack_outcome(WireReader& wire);

/// Every line of `text` with `prefix` before it.
std::string indented(std::string_view text, std::string_view prefix);

}  // namespace shardsim
