#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace shardsim {

enum class Color : uint8_t { red, green, yellow, dim, bold };

/// `text` in colour if standard output is a terminal and `NO_COLOR` is unset or empty.
std::string paint(Color color, std::string_view text);

/// Write at once, after taking any progress bar off the screen.
void print_out(std::string_view text);
void print_error(std::string_view text);

/// A user's text with its control characters escaped, so that it keeps to one line and cannot steer a terminal.
std::string printable(std::string_view text);

/// The words as one line for a POSIX shell, quoted where they need it.
std::string shell_command(const std::vector<std::string>& words);

/// `512 B`, `1.5 KiB`
std::string format_bytes(int64_t bytes);
/// `1 scenario`, `2 scenarios`
std::string counted(int64_t count, std::string_view noun);

/// A bar on standard error, if that is a terminal and the work lasts long enough to need one.
class ProgressBar {
 public:
  explicit ProgressBar(int64_t total) : total_(total) {}
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  /// Counts one more piece of work as done. Any thread may call it.
  void advance();

 private:
  int64_t total_;
  int64_t done_ = 0;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::chrono::steady_clock::time_point drawn_ = start_;
};

}  // namespace shardsim
