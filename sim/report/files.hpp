#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace shardsim {

/// Writes the file whole or not at all, and creates its folder. Rejects a path that cannot be written.
void write_file_atomically(const std::string& path, std::string_view text);

/// The same, but a path that cannot be written adds to `errors`, so that other files still get their turn.
bool try_to_write(const std::string& path, std::string_view text, std::vector<std::string>& errors);

/// Whether writing to `path` would replace one of `files`, under whatever name.
bool is_one_of(const std::string& path, const std::vector<std::string>& files);

/// Rejects paths to be written of which two are one file. Empty ones and streams do not count.
void check_all_differ(const std::vector<std::string>& paths);

/// Rejects a path that `write_file_atomically` would, so that a long run does not end in that error.
void check_writable(const std::string& path);

}  // namespace shardsim
