#pragma once

#include <string>

#include "sim/scenario/scenario.hpp"

namespace shardsim {

/// YAML that reads back as the same scenario, bit for bit and with the same line numbers in its program.
/// It writes `Line::text`, `ops` and `rules`, and does not look at `own_registry`.
std::string to_yaml(const Scenario& scenario);

/// `text` as a YAML scalar, in quotes where it needs them.
std::string yaml_string(const std::string& text);

}  // namespace shardsim
