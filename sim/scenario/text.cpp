#include "sim/scenario/text.hpp"

#include <iconv.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <clocale>
#include <cstdlib>
#include <limits>
#include <utility>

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

std::optional<Scalar> parse_integer(const std::string& text, int base) {
  int64_t value = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value, base);
  if (error != std::errc() || stop != end) return std::nullopt;
  return Scalar(value);
}

std::optional<Scalar> parse_float(const std::string& text) {
  double value = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (stop != end) return std::nullopt;
  if (error == std::errc()) return Scalar(value);
  // Past the range of a double it is zero or infinite, as in Python, and `from_chars` does not say which.
  static const locale_t with_decimal_point = newlocale(LC_ALL_MASK, "C", nullptr);
  return Scalar(strtod_l(text.c_str(), nullptr, with_decimal_point));
}

/// 16 for text that starts with `0x`, 8 for `0o`, 2 for `0b`, and otherwise 10.
int base_of(std::string_view text) {
  if (text.size() < 3 || text[0] != '0' || text[2] == '-') return 10;
  return text[1] == 'x' ? 16 : text[1] == 'o' ? 8 : text[1] == 'b' ? 2 : 10;
}

std::string from_utf16(std::string bytes, const char* encoding) {
  if (bytes.size() % 2 != 0) reject("the file starts as UTF-16 but has an odd number of bytes; save it as UTF-8");
  std::string text(bytes.size() / 2 * 3, '\0');
  char* in = bytes.data();
  char* out = text.data();
  size_t unread = bytes.size();
  size_t room = text.size();
  iconv_t converter = iconv_open("UTF-8//IGNORE", encoding);
  if (reinterpret_cast<intptr_t>(converter) == -1) reject("this system cannot read UTF-16; save the file as UTF-8");
  // It pauses after it has passed over half a surrogate pair.
  for (size_t before = 0; unread > 0 && std::exchange(before, unread) != unread;)
    iconv(converter, &in, &unread, &out, &room);
  iconv_close(converter);
  text.resize(text.size() - room);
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
  if (const int base = base_of(text); base != 10) return parse_integer(digits.append(text.substr(2)), base);
  for (size_t at = 0; at < text.size(); ++at) {
    const bool groups = text[at] == '_' && is_digit(text[at - 1]) && at + 1 < text.size() && is_digit(text[at + 1]);
    if (!groups) digits += text[at];
  }
  if (text.find_first_of(".eE") != std::string_view::npos) return parse_float(digits);
  if (text.size() > 1 && text[0] == '0') return std::nullopt;
  return parse_integer(digits, 10);
}

std::string decode_text(std::string bytes) {
  if (bytes.size() >= 2) {
    // Without a mark, UTF-16 shows in the zero byte of its first character, which is ASCII in any valid file.
    const bool little_endian = bytes.starts_with("\xFF\xFE") || (bytes[0] != 0 && bytes[1] == 0);
    const bool big_endian = bytes.starts_with("\xFE\xFF") || (bytes[0] == 0 && bytes[1] != 0);
    if (little_endian || big_endian) bytes = from_utf16(std::move(bytes), big_endian ? "UTF-16BE" : "UTF-16LE");
  }
  if (bytes.starts_with("\xEF\xBB\xBF")) bytes.erase(0, 3);
  if (bytes.find('\0') != std::string::npos) reject("the file holds zero bytes, so it is not text in UTF-8 or UTF-16");
  normalize_line_ends(bytes);
  return bytes;
}

}  // namespace shardsim
