#include "sim/scenario/text.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <limits>

#include "tensor/error.hpp"

namespace shardsim {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }

std::optional<Scalar> parse_special_float(std::string_view text, bool negative) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const std::string word = lower_case(text.starts_with('.') ? text.substr(1) : text);
  if (word == "inf" || word == "infinity") return Scalar(negative ? -kInfinity : kInfinity);
  if (word == "nan") return Scalar(std::numeric_limits<double>::quiet_NaN());
  return std::nullopt;
}

template <class T>
std::optional<Scalar> parse_whole_text(const std::string& text) {
  T value{};
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error != std::errc() || stop != end) return std::nullopt;
  return Scalar(value);
}

void append_utf8(std::string& text, uint32_t code) {
  if (code < 0x80) {
    text += static_cast<char>(code);
    return;
  }
  constexpr uint32_t kLeads[] = {0, 0xC0, 0xE0, 0xF0};
  int following = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text += static_cast<char>(kLeads[following] | code >> (6 * following));
  while (following-- > 0) text += static_cast<char>(0x80 | (code >> (6 * following) & 0x3F));
}

std::string from_utf16(std::string_view bytes, bool big_endian) {
  if (bytes.size() % 2 != 0) reject("the file starts as UTF-16 but has an odd number of bytes; save it as UTF-8");
  const auto unit = [&](size_t at) -> uint32_t {
    const auto first = static_cast<uint8_t>(bytes[at]);
    const auto second = static_cast<uint8_t>(bytes[at + 1]);
    return big_endian ? first << 8 | second : second << 8 | first;
  };
  std::string text;
  for (size_t at = 0; at < bytes.size(); at += 2) {
    uint32_t code = unit(at);
    if ((code & 0xFC00) == 0xD800 && at + 2 < bytes.size() && (unit(at + 2) & 0xFC00) == 0xDC00) {
      at += 2;
      code = 0x10000 + ((code & 0x3FF) << 10 | (unit(at) & 0x3FF));
    }
    append_utf8(text, code);
  }
  return text;
}

void normalize_line_ends(std::string& text) {
  if (text.find('\r') == std::string::npos) return;
  size_t kept = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '\r' && text[at + 1] == '\n') continue;
    text[kept++] = text[at] == '\r' ? '\n' : text[at];
  }
  text.resize(kept);
}

}  // namespace

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpaces = " \t\r\n";
  const size_t first = text.find_first_not_of(kSpaces);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpaces) - first + 1);
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

std::vector<std::string_view> split_lines(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    const size_t end = std::min(text.find('\n'), text.size());
    lines.push_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return lines;
}

std::string joined(const std::vector<std::string>& parts, std::string_view separator) {
  std::string text;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (i > 0) text += separator;
    text += parts[i];
  }
  return text;
}

std::string excerpt(std::string_view text) {
  size_t length = 80;
  if (text.size() <= length) return std::string(text);
  while (length > 0 && (text[length] & 0xC0) == 0x80) --length;
  return std::string(text.substr(0, length)) + "...";
}

std::optional<Scalar> parse_number(std::string_view text) {
  const bool negative = text.starts_with('-');
  if (negative || text.starts_with('+')) text.remove_prefix(1);
  const size_t first_digit = text.starts_with('.') ? 1 : 0;
  if (text.size() <= first_digit || !is_digit(text[first_digit])) return parse_special_float(text, negative);

  std::string digits = negative ? "-" : "";
  for (size_t at = 0; at < text.size(); ++at) {
    const bool groups = text[at] == '_' && is_digit(text[at - 1]) && at + 1 < text.size() && is_digit(text[at + 1]);
    if (!groups) digits += text[at];
  }
  if (text.find_first_of(".eE") != std::string_view::npos) return parse_whole_text<double>(digits);
  if (text.size() > 1 && text[0] == '0') return std::nullopt;
  return parse_whole_text<int64_t>(digits);
}

std::string decode_text(std::string bytes) {
  if (bytes.size() >= 2) {
    // Without a mark, UTF-16 shows in the zero byte of its first character, which is ASCII in any valid file.
    const bool little_endian = bytes.starts_with("\xFF\xFE") || (bytes[0] != 0 && bytes[1] == 0);
    const bool big_endian = bytes.starts_with("\xFE\xFF") || (bytes[0] == 0 && bytes[1] != 0);
    if (little_endian || big_endian) bytes = from_utf16(bytes, big_endian);
  }
  if (bytes.starts_with("\xEF\xBB\xBF")) bytes.erase(0, 3);
  if (bytes.find('\0') != std::string::npos) reject("the file holds zero bytes, so it is not text in UTF-8 or UTF-16");
  normalize_line_ends(bytes);
  return bytes;
}

}  // namespace shardsim
