#pragma once

#include <string>
#include <string_view>

namespace shardsim {

/// The length of the UTF-8 character that starts `text`; 0 if it is broken, or XML forbids it.
size_t character_length(std::string_view text);

/// Any bytes as text for XML or HTML, in an element or a quoted attribute. What XML cannot hold
/// (control characters, broken UTF-8) becomes U+FFFD.
std::string escape_markup(std::string_view text);

}  // namespace shardsim
