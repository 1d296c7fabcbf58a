// The only file that sees yaml-cpp.

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <sstream>
#include <unordered_map>
#include <unordered_set>

#include "sim/scenario/limits.hpp"
#include "sim/scenario/node.hpp"
#include "sim/scenario/text.hpp"
#include "sim/scenario/tree_builder.hpp"

namespace shardsim {
namespace {

constexpr std::string_view kMergeKey = "<<";

/// What a scalar without quotes means. As in YAML 1.2, `y`, `no` and `on` are text.
Node plain_scalar(const std::string& text) {
  if (text == "true" || text == "True" || text == "TRUE") return Node(true).spelled(text);
  if (text == "false" || text == "False" || text == "FALSE") return Node(false).spelled(text);
  const std::optional<Scalar> number = parse_number(text);
  if (!number) return text;
  return (number->is_floating() ? Node(number->to_double()) : Node(number->to_int())).spelled(text);
}

/// Replaces `<<: *other` by the entries of `other` that the map lacks.
Node with_merges_resolved(const Node& map) {
  const Node* merged = map.find(kMergeKey);
  if (merged == nullptr) return map;
  std::vector<Node> sources = merged->is_list() ? merged->items("'<<'") : std::vector<Node>{*merged};
  sources.insert(sources.begin(), map);
  Node resolved = Node::map().on_line(map.line());
  std::unordered_set<std::string_view> keys = {kMergeKey};
  for (const Node& source : sources) {
    for (const Node::Entry& entry : source.entries("what '<<' merges")) {
      if (keys.insert(entry.key).second) resolved.set(entry.key, entry.value, entry.line);
    }
  }
  return resolved;
}

/// Inside `{ }` and `[ ]`, YAML ends a value at any comma, also in `(4, 2)` or `add(a, b)`. Gives the value
/// that starts `text` with its parentheses closed, or nothing if they do not close on the line.
std::string_view through_parentheses(std::string_view text) {
  constexpr size_t kLongest = 1000;
  int depth = 0;
  for (size_t at = 0; at < std::min(text.size(), kLongest); ++at) {
    depth += text[at] == '(' ? 1 : text[at] == ')' ? -1 : 0;
    if (text[at] == ',' && depth > 0) continue;
    if (std::string_view(",[]{}:#\n").find(text[at]) != std::string_view::npos) {
      return depth == 0 ? trimmed(text.substr(0, at)) : std::string_view();
    }
  }
  return {};
}

// They stand for brackets while the library reads the text, which may hold no control character of its own.
constexpr char kHiddenOpen = '\x01';
constexpr char kHiddenClose = '\x02';

/// Inside `{ }` and `[ ]`, YAML allows no brackets in a value such as PyTorch's `torch.Size([4, 2])` or `S(0)[1]`.
std::string with_printed_brackets_hidden(std::string text) {
  for (size_t open = text.find('['); open != std::string::npos; open = text.find('[', open + 1)) {
    const std::string_view before(text.data(), open);
    if (!before.ends_with("torch.Size(") && !before.ends_with(')')) continue;
    const size_t close = text.find_first_not_of("0123456789, ", open + 1);
    if (close == std::string::npos || text[close] != ']') continue;
    text[open] = kHiddenOpen;
    text[close] = kHiddenClose;
  }
  return text;
}

class YamlReader final : public YAML::EventHandler {
 public:
  YamlReader(std::string_view text, int first_line)
      : text_(with_printed_brackets_hidden(std::string(text))),
        hides_brackets_(text_ != text),
        first_line_(first_line) {}

  Node read() {
    std::istringstream stream(text_);
    try {
      YAML::Parser parser(stream);
      // The second round rejects whatever the first left over.
      if (parser.HandleNextDocument(*this)) parser.HandleNextDocument(*this);
    } catch (const YAML::Exception& error) {
      reject_syntax(error.mark, error.msg);
    }
    return tree_.root();
  }

 private:
  /// An anchored node, and how many values and characters an alias of it stands for.
  struct Anchored {
    Node node;
    int64_t weight = 0;
  };
  struct Start {
    YAML::anchor_t anchor = YAML::NullAnchor;
    int64_t weight = 0;
  };

  void OnDocumentStart(const YAML::Mark& mark) override {
    if (std::exchange(started_, true))
      reject_syntax(mark, "text follows the end of the document; check its indentation");
  }
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    if (std::exchange(skips_null_, false)) return;
    add(Node().on_line(line(mark)), begin(anchor));
  }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& text) override {
    const auto position = std::min(static_cast<size_t>(mark.pos), text_.size());
    if (position < rejoined_end_) {
      // In a map, each further part comes as a key with no value.
      skips_null_ = tree_.wants_key();
      return;
    }
    const Start start = begin(anchor);
    weight_ += static_cast<int64_t>(text.size());
    Node node = tag == "?" ? plain_scalar(revealed(text)) : Node(revealed(text));
    const std::string_view source = std::string_view(text_).substr(position);
    if (source.starts_with('|')) node.as_block();
    if (tag == "?" && !tree_.wants_key() && text.find('(') != std::string::npos && source.starts_with(text)) {
      if (const std::string_view whole = through_parentheses(source); whole.size() > text.size()) {
        node = revealed(std::string(whole));
        rejoined_end_ = position + whole.size();
      }
    }
    add(std::move(node.on_line(line(mark))), start);
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) reject_at(line(mark), "an alias stands inside the value that it names");
    weight_ += found->second.weight;
    expansion_ += found->second.weight;
    if (expansion_ > kMaxAliasExpansion) {
      reject_at(line(mark), "aliases expand past the limit of {} values and characters", kMaxAliasExpansion);
    }
    add(found->second.node, {});
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    open(Node::list(), mark, anchor);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    open(Node::map(), mark, anchor);
  }
  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

  std::string revealed(std::string text) const {
    if (!hides_brackets_) return text;
    std::replace(text.begin(), text.end(), kHiddenOpen, '[');
    std::replace(text.begin(), text.end(), kHiddenClose, ']');
    return text;
  }

  int line(const YAML::Mark& mark) const { return first_line_ + std::max(mark.line, 0); }
  Start begin(YAML::anchor_t anchor) { return {anchor, weight_++}; }

  void open(Node container, const YAML::Mark& mark, YAML::anchor_t anchor) {
    tree_.open(std::move(container.on_line(line(mark))));
    starts_.push_back(begin(anchor));
  }

  void close() {
    add(with_merges_resolved(tree_.close()), starts_.back());
    starts_.pop_back();
  }

  void add(Node node, Start start) {
    if (start.anchor != YAML::NullAnchor) anchors_[start.anchor] = {node, weight_ - start.weight};
    skips_null_ = false;
    if (tree_.wants_key()) return tree_.key(node.text("a key"), node.line());
    tree_.add(std::move(node));
  }

  [[noreturn]] void reject_syntax(const YAML::Mark& mark, std::string cause) const {
    const std::vector<std::string_view> lines = split_lines(text_);
    const int last = std::max(static_cast<int>(lines.size()) - 1, 0);
    const int index = std::clamp(mark.line, 0, last);
    const std::string_view text = lines.empty() ? "" : lines[index];
    if (text.substr(0, text.find_first_not_of(" \t")).find('\t') != std::string_view::npos) {
      cause = "the line is indented with a tab, and YAML allows only spaces";
    } else if (cause.ends_with("flow not found")) {
      cause = "a '[' or '{' on this line or an earlier one is not closed, or a comma is missing";
    }
    reject_at(first_line_ + index, "not valid YAML: {}", cause);
  }

  std::string text_;
  bool hides_brackets_;
  int first_line_;
  bool started_ = false;
  /// Where the last value that `through_parentheses` rejoined ends.
  size_t rejoined_end_ = 0;
  bool skips_null_ = false;
  TreeBuilder tree_;
  std::vector<Start> starts_;
  std::unordered_map<YAML::anchor_t, Anchored> anchors_;
  int64_t weight_ = 0;
  int64_t expansion_ = 0;
};

/// The library would take some of these for the end of the text, and drop what follows.
void check_no_control_characters(std::string_view text, int line) {
  for (const char c : text) {
    if (c == '\n') {
      ++line;
    } else if (static_cast<unsigned char>(c) < 0x20 && c != '\t' && c != '\r') {
      reject_at(line, "not valid YAML: control character {:#04x}", static_cast<int>(c));
    }
  }
}

}  // namespace

Node parse_yaml(std::string_view text, int first_line) {
  if (static_cast<int64_t>(text.size()) > kMaxYamlDocumentBytes) {
    reject_at(first_line, "the YAML document is larger than the limit of {} MiB; JSON may have {} MiB",
              kMaxYamlDocumentBytes >> 20, kMaxFileBytes >> 20);
  }
  check_no_control_characters(text, first_line);
  return YamlReader(text, first_line).read();
}

}  // namespace shardsim
