#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace shardsim {

/// `; did you mean 'mesh'?` for the nearest of `known`, or nothing if none is near.
std::string did_you_mean(std::string_view typed, const std::vector<std::string>& known);

}  // namespace shardsim
