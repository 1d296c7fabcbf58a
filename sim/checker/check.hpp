#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "propagator/registry.hpp"
#include "sim/runtime/failure.hpp"
#include "sim/runtime/unchecked.hpp"

// Checks one-axis rules against an op's kernel, on adversarial inputs. Results depend on the seed alone.

namespace shardsim {

/// A call to check rules on.
struct Example {
  /// On meta tensors.
  Call call;
  /// For each slot, the values that it may take and what reports call it. Either may be left empty.
  std::vector<Domain> domains = {};
  std::vector<std::string> names = {};
};

struct CheckOptions {
  uint64_t seed = 0;
  /// By default several sizes, 1-D and 2-D. On a mesh of several axes a rule is tried on each, and on all.
  std::vector<Mesh> meshes = {};
  /// About how many sets of inputs a rule must survive.
  int trials = 400;
  /// Whether a counterexample is made small, and whether it may then have other shapes than the example.
  bool shrink = true;
  bool shrink_shapes = true;
  /// Runs the op's local step on each rank. Otherwise rules run as given rules do, with the plain kernel.
  bool local_steps = false;
  /// Draws values at every magnitude, and judges element by element. It takes a kernel that may be run in float64.
  bool any_magnitude = true;
};

/// A tensor as the ranks hold it.
struct HeldTensor {
  std::string name;
  Placements placements;
  /// One for each rank.
  Tensors pieces;
  /// What the pieces add up to; undefined where they do not fit together.
  Tensor value;
};

/// Inputs on which a rule is wrong.
struct Counterexample {
  /// On meta tensors.
  Call call;
  Mesh mesh;
  /// One for each slot.
  std::vector<HeldTensor> inputs;
  /// `wrong-result`, `replica-mismatch`, or `refused` where a rank's call failed.
  FailureKind kind = FailureKind::wrong_result;
  std::string message;
  /// The wrong output, and what it should be. Without pieces if a rank's call failed.
  int output = 0;
  HeldTensor got;
  Tensor want;
  /// What all failures had in common, such as `only when shards are unequal`; empty if nothing shows.
  std::string condition;
};

enum class Verdict : uint8_t { holds, refuted, untested };

struct RuleReport {
  std::string rule;
  Verdict verdict = Verdict::untested;
  std::optional<Counterexample> counterexample = {};
  /// How many sets of inputs were judged, on how many pairs of a call and a mesh, and on which meshes.
  int64_t trials = 0;
  int64_t cases = 0;
  std::vector<std::string> meshes = {};
  /// Why inputs were passed over, if any were; for an untested rule, why it never ran.
  std::string passed_over = {};
  /// What its trials left unjudged although it has a verdict. An untested rule needs no entry.
  std::vector<Unchecked> unchecked = {};
  /// Whether `rule` spells a strategy for a whole mesh, which no rule file can hold.
  bool whole_mesh = false;
};

/// One report for each rule. A rule is tried on the examples that it fits. Rejects examples that
/// the op refuses or that are past the size limit, and a rule that does not fit the only example.
std::vector<RuleReport> check_rules(const Registry& registry, const std::vector<Example>& examples, const Rules& rules,
                                    const CheckOptions& options = {});

/// `holds`
std::string_view to_string(Verdict verdict);

/// Several lines for a person: the call, each rank's inputs, got and want.
std::string to_string(const Counterexample& counterexample);

}  // namespace shardsim
