#pragma once

#include <string_view>

namespace shardsim {

/// Feeds `input` to the parser that `inputs/<parser>/` is named after, and returns whether it accepted it.
/// Throws std::logic_error for an unknown parser, and where what was accepted does not print and read back the same.
bool feed_parser(std::string_view parser, std::string_view input);

}  // namespace shardsim
