#include "sim/report/markup.hpp"

#include <bit>
#include <cstdint>

namespace shardsim {

size_t character_length(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return lead >= ' ' || lead == '\n' || lead == '\t' ? 1 : 0;
  const auto length = static_cast<size_t>(std::countl_one(lead));
  if (length < 2 || length > 4 || length > text.size()) return 0;
  uint32_t code = lead & (0x7F >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xC0) != 0x80) return 0;
    code = code << 6 | (next & 0x3F);
  }
  constexpr uint32_t kLowestOfLength[] = {0, 0, 0x80, 0x800, 0x10000};
  const bool allowed = code < 0xD800 || (code >= 0xE000 && code < 0xFFFE) || (code >= 0x10000 && code < 0x110000);
  return allowed && code >= kLowestOfLength[length] ? length : 0;
}

std::string escape_markup(std::string_view text) {
  constexpr std::string_view kSpecial = "<>&\"'";
  constexpr const char* kEntities[] = {"&lt;", "&gt;", "&amp;", "&quot;", "&#39;"};
  std::string escaped;
  while (!text.empty()) {
    const size_t length = character_length(text);
    const size_t special = kSpecial.find(text[0]);
    escaped += length == 0                         ? "\xEF\xBF\xBD"
               : special != std::string_view::npos ? kEntities[special]
                                                   : text.substr(0, length);
    text.remove_prefix(length == 0 ? 1 : length);
  }
  return escaped;
}

}  // namespace shardsim
