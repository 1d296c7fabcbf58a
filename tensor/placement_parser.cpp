#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <initializer_list>

#include "tensor/error.hpp"
#include "tensor/placement.hpp"
#include "tensor/suggest.hpp"

namespace shardsim {
namespace {

struct Argument {
  std::string keyword;
  std::string value;
};

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> choices) {
  return std::find(choices.begin(), choices.end(), word) != choices.end();
}

class PlacementParser {
 public:
  explicit PlacementParser(std::string_view text) : original_(text) {
    for (const unsigned char c : text) {
      if (c != '"' && c != '\'') text_ += std::isspace(c) != 0 ? ' ' : static_cast<char>(std::tolower(c));
    }
  }

  Placements parse() {
    const char closer = take('[') ? ']' : take('(') ? ')' : '\0';
    Placements placements;
    while (skip_spaces() && text_[at_] != closer) {
      read_placement(placements);
      take(',');
    }
    if (closer != '\0' && !take(closer)) fail(fmt::format("'{}' is missing", closer));
    if (skip_spaces()) fail("there is text after the list");
    return placements;
  }

 private:
  [[noreturn]] void fail(const std::string& cause) const {
    constexpr size_t kShown = 80;
    reject("cannot read the placements '{}{}': {}", original_.substr(0, kShown), original_.size() > kShown ? "..." : "",
           cause);
  }

  bool skip_spaces() {
    while (at_ < text_.size() && text_[at_] == ' ') ++at_;
    return at_ < text_.size();
  }

  bool take(char wanted) {
    if (!skip_spaces() || text_[at_] != wanted) return false;
    ++at_;
    return true;
  }

  void read_placement(Placements& placements) {
    const size_t start = at_;
    while (at_ < text_.size() &&
           (std::isalpha(static_cast<unsigned char>(text_[at_])) != 0 || text_[at_] == '_' || text_[at_] == '.'))
      ++at_;
    std::string_view word = std::string_view(text_).substr(start, at_ - start);
    word.remove_prefix(word.rfind('.') + 1);
    if (word.empty()) fail("expected a placement such as R, S(0) or P(sum)");
    // PyTorch prints placements with nothing between them, as in RS(0).
    for (; word.size() > 1 && !is_known(word); word.remove_prefix(1)) {
      if (word[0] != 'r' && word[0] != 'p') break;
      placements.push_back(word[0] == 'r' ? Placement::replicate() : Placement::partial());
    }
    if (!is_known(word)) {
      const std::string typed = text_.substr(start, std::min<size_t>(at_ - start, 40));
      fail(fmt::format("'{}' is no placement{}", typed,
                       did_you_mean(typed, {"Replicate", "Shard", "Partial", "_StridedShard", "MaskP", "_NormP"})));
    }
    std::vector<Argument> arguments = read_arguments();
    const bool strided = is_one_of(word, {"_s", "_stridedshard", "stridedshard"});
    if (strided && arguments.size() != 2) fail("_S takes a dim and a split factor");
    if (is_one_of(word, {"s", "shard"}) && arguments.size() != 1) fail("S takes one dim");
    placements.push_back(make(without_underscore(word), std::move(arguments)));
    if (placements.back().is_shard() && take('[')) placements.back().turn = read_turn();
  }

  /// The rest of the `[1]` in `S(0)[1]`.
  int read_turn() {
    skip_spaces();
    const size_t end = text_.find(']', at_);
    if (end == std::string::npos) fail("']' is missing");
    const int turn = number<int>({"", text_.substr(at_, end - at_)}, {}, "a place in the shard order");
    if (turn < 0) fail("places in the shard order count from 0");
    at_ = end + 1;
    return turn;
  }

  static std::string_view without_underscore(std::string_view word) {
    return word.substr(word.starts_with('_') ? 1 : 0);
  }

  static bool is_known(std::string_view word) {
    return is_one_of(without_underscore(word), {"r", "replicate", "s", "shard", "stridedshard", "p", "partial", "maskp",
                                                "maskpartial", "normp", "normpartial"});
  }

  std::vector<Argument> read_arguments() {
    std::vector<Argument> arguments;
    if (!take('(')) return arguments;
    Argument current;
    for (int depth = 0; at_ < text_.size(); ++at_) {
      const char c = text_[at_];
      if (depth == 0 && (c == ',' || c == ')')) {
        if (!current.value.empty() || !current.keyword.empty()) arguments.push_back(std::move(current));
        current = {};
        if (c == ')') {
          ++at_;
          return arguments;
        }
      } else if (depth == 0 && c == '=') {
        current = {current.value, ""};
      } else if (c != ' ' ||
                 (!current.value.empty() && std::isdigit(static_cast<unsigned char>(current.value.back())) != 0)) {
        // A space after a digit is kept, so that "1 2" is not read as 12.
        depth += c == '(' || c == '[' ? 1 : c == ')' || c == ']' ? -1 : 0;
        current.value += c;
      }
    }
    fail("')' is missing");
  }

  template <class T>
  T number(const Argument& argument, std::initializer_list<std::string_view> keywords, std::string_view role) const {
    if (!argument.keyword.empty() && !is_one_of(argument.keyword, keywords))
      fail(fmt::format("expected {}, not '{}='", role, argument.keyword));
    const char* end = argument.value.data() + (argument.value.find_last_not_of(' ') + 1);
    T value{};
    const auto [stop, error] = std::from_chars(argument.value.data(), end, value);
    if (error != std::errc() || stop != end) fail(fmt::format("'{}' is not {}", argument.value, role));
    return value;
  }

  Placement make(std::string_view word, std::vector<Argument> arguments) const {
    if (is_one_of(word, {"r", "replicate"})) {
      if (!arguments.empty()) fail("R takes no argument");
      return Placement::replicate();
    }
    if (word.starts_with('s')) return make_shard(arguments);
    if (word.starts_with("mask")) return Placement::mask_partial();
    if (word.starts_with("norm")) {
      // Some versions of PyTorch print the reduce op before the order.
      const double order =
          arguments.empty() ? 2 : number<double>(arguments.back(), {"p", "norm_type", "ord"}, "the order of a norm");
      if (std::isnan(order)) fail("the order of a norm cannot be nan");
      return Placement::norm_partial(order + 0.0);
    }
    if (arguments.empty()) return Placement::partial();
    if (arguments.size() > 1 || !is_one_of(arguments[0].keyword, {"", "reduce_op", "op"}))
      fail("P takes one reduction");
    const std::string& name = arguments[0].value;
    for (const Reduction reduction : {Reduction::sum, Reduction::avg, Reduction::max, Reduction::min,
                                      Reduction::product, Reduction::band, Reduction::bor, Reduction::bxor}) {
      if (name == to_string(reduction)) return Placement::partial(reduction);
    }
    if (name == "mean") return Placement::partial(Reduction::avg);
    if (name == "prod") return Placement::partial(Reduction::product);
    fail(fmt::format("'{}' is no reduction; use sum, avg, max, min, product, band, bor or bxor", name));
  }

  Placement make_shard(std::vector<Argument>& arguments) const {
    if (arguments.empty() || arguments.size() > 2) fail("a shard takes a dim, and a strided one a split factor too");
    if (arguments.size() == 2 && arguments[1].keyword == "dim") std::swap(arguments[0], arguments[1]);
    const int dim = number<int>(arguments[0], {"dim"}, "a dim");
    const int64_t factor =
        arguments.size() == 2 ? number<int64_t>(arguments[1], {"sf", "split_factor"}, "a split factor") : 1;
    if (factor < 1) fail(fmt::format("the split factor {} must be at least 1", factor));
    return Placement::shard(dim, factor);
  }

  std::string_view original_;
  std::string text_;
  size_t at_ = 0;
};

}  // namespace

Placements parse_placements(std::string_view text) { return PlacementParser(text).parse(); }

}  // namespace shardsim
