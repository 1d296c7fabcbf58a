#pragma once

#include <string>
#include <string_view>

namespace shardsim {

/// Writes the file whole or not at all, and creates its folder. Rejects a path that cannot be written.
void write_file_atomically(const std::string& path, std::string_view text);

/// Rejects a path that `write_file_atomically` would, so that a long run does not end in that error.
void check_writable(const std::string& path);

}  // namespace shardsim
