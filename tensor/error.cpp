#include "tensor/error.hpp"

namespace shardsim {

void throw_refusal(fmt::string_view format, fmt::format_args args) { throw Refusal(fmt::vformat(format, args)); }

void throw_invalid(fmt::string_view format, fmt::format_args args) { throw InvalidInput(fmt::vformat(format, args)); }

}  // namespace shardsim
