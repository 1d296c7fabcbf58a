#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tensor/scalar.hpp"

namespace shardsim {

std::string_view trimmed(std::string_view text);
std::string lower_case(std::string_view text);
/// A final line break starts no further line.
std::vector<std::string_view> split_lines(std::string_view text);
std::string joined(const std::vector<std::string>& parts, std::string_view separator);
/// The start of a long text, for messages.
std::string excerpt(std::string_view text);

/// Reads a decimal integer or float, with an optional sign and `_` between digits; also `0x10`, `0o10`,
/// `0b10`, `inf` and `nan`.
/// Gives nothing for other text, for integers past 64 bits, and for `010`, which some read as octal.
std::optional<Scalar> parse_number(std::string_view text);

/// UTF-8 with `\n` line ends, from UTF-8 or UTF-16 with or without a byte-order mark. Rejects binary data.
std::string decode_text(std::string bytes);

}  // namespace shardsim
