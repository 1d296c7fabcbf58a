#include "sim/report/files.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <set>

#include "tensor/error.hpp"

namespace shardsim {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void reject_path(const std::string& path, std::string_view cause) {
  reject("{}: cannot write the file: {}", path, cause);
}

/// A pipe or a device such as `/dev/stdout`, which must be written to and not replaced.
bool is_stream(const std::string& path) {
  std::error_code ignored;
  return fs::is_other(path, ignored) || path == "/dev/stdout" || path == "/dev/stderr" || path.starts_with("/dev/fd/");
}

/// The file that `path` means, links followed, with its folder made.
fs::path prepare_target(const std::string& path) {
  std::error_code error;
  const fs::path target = fs::weakly_canonical(fs::absolute(path), error);
  if (error) reject_path(path, error.message());
  if (!target.has_filename() || fs::is_directory(target, error)) reject_path(path, "it is a folder");
  fs::create_directories(target.parent_path(), error);
  if (error) reject_path(path, error.message());
  return target;
}

/// Beside the target, so that renaming it is atomic.
std::string draft_for(const fs::path& target) {
  return target.parent_path() / fmt::format(".shardsim-{}.tmp", getpid());
}

/// Returns an `errno`, or 0.
int write_text(const std::string& path, const char* mode, std::string_view text) {
  std::FILE* file = std::fopen(path.c_str(), mode);
  if (file == nullptr) return errno;
  const int error = std::fwrite(text.data(), 1, text.size(), file) == text.size() ? 0 : errno;
  return std::fclose(file) == 0 ? error : errno;
}

}  // namespace

void write_file_atomically(const std::string& path, std::string_view text) {
  int error = 0;
  if (is_stream(path)) {
    error = write_text(path, "ab", text);
  } else {
    const fs::path target = prepare_target(path);
    const std::string draft = draft_for(target);
    error = write_text(draft, "wb", text);
    if (error == 0 && std::rename(draft.c_str(), target.c_str()) != 0) error = errno;
    if (error != 0) std::remove(draft.c_str());
  }
  if (error != 0) reject_path(path, std::strerror(error));
}

bool try_to_write(const std::string& path, std::string_view text, std::vector<std::string>& errors) {
  try {
    write_file_atomically(path, text);
    return true;
  } catch (const InvalidInput& error) {
    errors.emplace_back(error.what());
    return false;
  }
}

bool is_one_of(const std::string& path, const std::vector<std::string>& files) {
  if (path.empty() || is_stream(path)) return false;
  std::error_code ignored;
  // As the writer reads it, for which `missing/../a.yaml` is `a.yaml`.
  const fs::path target = fs::weakly_canonical(fs::absolute(path), ignored);
  return fs::exists(target, ignored) && std::any_of(files.begin(), files.end(), [&](const std::string& file) {
           return fs::equivalent(target, file, ignored);
         });
}

void check_all_differ(const std::vector<std::string>& paths) {
  std::set<fs::path> targets;
  for (const std::string& path : paths) {
    if (path.empty() || is_stream(path)) continue;
    std::error_code error;
    const fs::path target = fs::weakly_canonical(fs::absolute(path), error);
    if (!error && !targets.insert(target).second) reject("{}: two reports would be written to this one file", path);
  }
}

void check_writable(const std::string& path) {
  if (is_stream(path)) return;
  const std::string draft = draft_for(prepare_target(path));
  const int error = write_text(draft, "wb", "");
  std::remove(draft.c_str());
  if (error != 0) reject_path(path, std::strerror(error));
}

}  // namespace shardsim
