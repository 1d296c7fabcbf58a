#pragma once

#include "propagator/op.hpp"

namespace shardsim {

/// Where the propagator takes an op's strategies from.
enum class StrategySource : uint8_t { given_rules, rules, strategy_function, propagation_rule, decomposition, none };

/// For a variant, that of its base.
StrategySource strategy_source(const Op& op);
/// `one-axis rules`
std::string_view to_string(StrategySource source);

bool is_all_replicated(const Rule& rule);

// `outputs` are the call's meta outputs, `None` ones included. All-`R` is not among the rules returned.

/// The op's given rules that apply to this call. Refuses a call that none of them has the tensors for.
Rules given_rules_for(const Query& query, const Tensors& outputs);

/// The rules that `RuleSet` collected, with negative dims resolved and each kind of shard filled in.
/// Those that name a missing dim, or a reduction that a dtype cannot hold, are left out.
Rules applicable_rules(const Query& query, const Tensors& outputs, Rules rules);

}  // namespace shardsim
