#pragma once

#include <string_view>
#include <vector>

#include "propagator/rule.hpp"

namespace shardsim {

/// Builds one-axis rules from a short description of an op.
///
///     op.rules([](RuleSet& r) { r.pattern("mk,kn->mn").linear({"self"}).linear({"mat2"}); });
///
/// gives `S(0), R -> S(0)`, `R, S(1) -> S(1)` and `S(1), S(0) -> P(sum)`, and lets `P(sum)` and
/// `P(avg)` through either operand. Tensors that a rule does not name are `R`; all-`R` is implied.
/// The families for pending values check dtypes themselves: a rule is left out where the cast from
/// an argument to the result does not commute with its reduction.
class RuleSet {
 public:
  /// `outputs` are the call's meta outputs.
  RuleSet(const Query& query, const Tensors& outputs) : query_(query), outputs_(outputs) {}

  const Query& query() const { return query_; }
  const Call& call() const { return query_.call; }
  const Tensors& outputs() const { return outputs_; }

  struct Placed {
    Arg arg;
    Placement placement;
  };
  /// One rule. A list argument places all its tensors; `None` and numbers are passed over. `outputs`
  /// has one entry for each output, `None` ones included, or a single entry for all.
  /// Shard rules are generic over `S` and `_S` until `plain_shards` says otherwise.
  RuleSet& add(const std::vector<Placed>& inputs, const Placements& outputs);
  /// A rule as it stands, by slot.
  RuleSet& add(Rule rule);
  // Conditions on the rule that was added last.
  RuleSet& if_even();
  RuleSet& if_nonempty();
  RuleSet& plain_shards();

  /// A rule for each letter of an einsum-like equation, with one term for each slot and each output.
  /// `.` is a dim that is never cut, and a dim of size 1 that broadcasts stays `R`. An output that
  /// lacks the letter is `P(sum)`.
  RuleSet& pattern(std::string_view equation);
  /// A rule for each dim of the first output, with all inputs and outputs broadcast against it.
  RuleSet& elementwise();

  /// f(x + y) = f(x) + f(y), in these arguments together: `P(sum)` on all of them passes. Implies `affine`.
  /// A number among them must be zero, else only `affine` remains.
  RuleSet& linear(const std::vector<Arg>& args);
  /// Linear but for a constant term: `P(avg)` passes on these arguments together and on each alone.
  RuleSet& affine(const std::vector<Arg>& args);
  /// Arithmetic that never falls (or rises) as `arg` rises, over all finite values: `P(max)` and `P(min)`
  /// pass (swapped if decreasing). Left out for narrow integers, which wrap.
  RuleSet& increasing(Arg arg);
  RuleSet& decreasing(Arg arg);
  /// `reduction` passes on these arguments together. For ops that pick or compare, and so cannot wrap.
  RuleSet& passes(Reduction reduction, const std::vector<Arg>& args);
  /// Each result element is a copy of one element of these arguments: every pending reduction passes.
  RuleSet& moves(const std::vector<Arg>& args);
  /// The same, but some result elements are the constant `fill`; only reductions that keep it pass.
  RuleSet& moves(const std::vector<Arg>& args, const Scalar& fill);

  const Rules& rules() const { return rules_; }

 private:
  const Query& query_;
  const Tensors& outputs_;
  Rules rules_;
};

/// Whether casting every piece gives the cast of the reduced value.
bool cast_commutes(DType from, DType to, Reduction reduction);

}  // namespace shardsim
