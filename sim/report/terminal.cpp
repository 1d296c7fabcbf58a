#include "sim/report/terminal.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cstdio>
#include <cstdlib>
#include <mutex>

#include "sim/report/markup.hpp"

namespace shardsim {
namespace {

std::mutex screen_mutex;
bool bar_is_shown = false;

bool is_terminal(int descriptor) {
  const char* terminal = std::getenv("TERM");
  return isatty(descriptor) != 0 && (terminal == nullptr || std::string_view(terminal) != "dumb");
}

void write_now(std::FILE* stream, std::string_view text) {
  std::fwrite(text.data(), 1, text.size(), stream);
  std::fflush(stream);
}

/// Whether the UTF-8 for one of U+0080 to U+009F starts at `at`. A terminal obeys them as it does ESC.
bool is_c1_control(std::string_view text, size_t at) {
  return text[at] == '\xC2' && at + 1 < text.size() && (text[at + 1] & 0xE0) == 0x80;
}

/// The escape means the same character in a string of JSON or YAML.
std::string with_c1_escaped(std::string_view text) {
  std::string shown;
  shown.reserve(text.size());
  for (size_t at = 0; at < text.size(); ++at) {
    if (is_c1_control(text, at)) {
      shown += fmt::format("\\u{:04x}", static_cast<unsigned char>(text[++at]));
    } else {
      shown += text[at];
    }
  }
  return shown;
}

void print_without_bar(std::FILE* stream, std::string_view text) {
  const std::lock_guard lock(screen_mutex);
  if (bar_is_shown) write_now(stderr, "\r\033[K");
  bar_is_shown = false;
  write_now(stream, with_c1_escaped(text));
}

bool is_control(char c) { return std::iscntrl(static_cast<unsigned char>(c)) != 0; }

std::string shell_word(const std::string& word) {
  const auto is_safe = [](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 ||
           std::string_view("_-./=:,+@").find(c) != std::string_view::npos;
  };
  if (!word.empty() && std::all_of(word.begin(), word.end(), is_safe)) return word;
  // Only $'...' can spell a control character.
  const bool escapes = std::any_of(word.begin(), word.end(), is_control) || printable(word) != word;
  std::string quoted = escapes ? "$'" : "'";
  for (const char c : word) {
    if (escapes && (is_control(c) || (c & 0x80) != 0 || c == '\'' || c == '\\')) {
      quoted += fmt::format("\\{:03o}", static_cast<unsigned char>(c));
    } else {
      quoted += c == '\'' ? "'\\''" : std::string(1, c);
    }
  }
  return quoted + "'";
}

}  // namespace

std::string paint(Color color, std::string_view text) {
  static const bool enabled = [] {
    const char* no_color = std::getenv("NO_COLOR");
    // mpirun makes standard output a terminal even where its own goes to a file, but not standard error.
    return (no_color == nullptr || *no_color == '\0') && is_terminal(STDOUT_FILENO) && is_terminal(STDERR_FILENO);
  }();
  constexpr const char* kCodes[] = {"1;31", "32", "33", "2", "1"};
  return enabled ? fmt::format("\033[{}m{}\033[0m", kCodes[static_cast<int>(color)], text) : std::string(text);
}

void print_out(std::string_view text) { print_without_bar(stdout, text); }

void print_error(std::string_view text) { print_without_bar(stderr, text); }

std::string printable(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const char c = text[0];
    // A stray byte may be a control character too, to a terminal that does not read UTF-8.
    const size_t length = is_control(c) ? 0 : character_length(text);
    if (length == 0) {
      shown += c == '\n' ? "\\n" : c == '\t' ? " " : fmt::format("\\x{:02x}", static_cast<unsigned char>(c));
    } else {
      shown += text.substr(0, length);
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return with_c1_escaped(shown);
}

std::string shell_command(const std::vector<std::string>& words) {
  std::string command;
  for (const std::string& word : words) command += (command.empty() ? "" : " ") + shell_word(word);
  return command;
}

std::string format_bytes(int64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  double amount = static_cast<double>(bytes) / 1024;
  const char* prefix = "KMGTPE";
  for (; amount >= 1024; amount /= 1024) ++prefix;
  return fmt::format("{:.1f} {}iB", amount, *prefix);
}

std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

ProgressBar::~ProgressBar() { print_error(""); }

void ProgressBar::advance() {
  using namespace std::chrono_literals;
  constexpr int64_t kWidth = 30;
  static const bool enabled = is_terminal(STDERR_FILENO);
  if (!enabled) return;

  const std::lock_guard lock(screen_mutex);
  const auto now = std::chrono::steady_clock::now();
  if (++done_ > total_ || now - start_ < 200ms || (bar_is_shown && now - drawn_ < 100ms)) return;
  const int64_t filled = kWidth * done_ / total_;
  write_now(stderr,
            fmt::format("\r[{}{}] {}/{}", std::string(filled, '#'), std::string(kWidth - filled, '.'), done_, total_));
  drawn_ = now;
  bar_is_shown = true;
}

}  // namespace shardsim
