#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "sim/checker/shrink.hpp"

namespace shardsim {

/// Gathers the searches made for one rule into its report.
class Evidence {
 public:
  explicit Evidence(std::string rule) : report_{std::move(rule)} {}

  /// Counts a search towards the verdict.
  void add(const Case& tested, SearchResult result);
  /// Uses a search only to tell under which condition the rule fails.
  void add_contrast(const Case& tested, const SearchResult& result);
  void pass_over(std::string why) { report_.passed_over = std::move(why); }
  /// Adds what later searches for the same rule have gathered.
  void merge(Evidence later);

  bool exercised() const { return report_.trials > 0; }
  /// The smallest so far.
  const std::optional<Refutation>& refutation() const { return smallest_; }

  /// Shrinks the counterexample, if there is one and `freedom` is given.
  RuleReport report(const Registry& registry, const Freedom* freedom, uint64_t key) const;

 private:
  void note_mesh(std::string mesh);
  void keep_if_clearer(std::optional<Refutation> refutation);

  RuleReport report_;
  std::optional<Refutation> smallest_;
  /// Bit sets of traits: those that every failing case had, and those that some passing case lacked.
  uint32_t in_all_failures_ = ~0U;
  uint32_t missing_in_a_pass_ = 0;
};

}  // namespace shardsim
