#pragma once

#include <string>

#include "ops/builtin.hpp"
#include "sim/checker/rule_file.hpp"

namespace shardsim {

inline RuleFile rule_file(const std::string& text) { return read_rule_file(parse_yaml(text), builtin_ops()); }

inline Record record_of(const std::string& text) { return split_records("rules.yaml", text)[0]; }

inline bool contains(const std::string& text, const std::string& part) { return text.find(part) != std::string::npos; }

}  // namespace shardsim
