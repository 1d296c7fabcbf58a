#pragma once

#include <cstdint>
#include <string>

#include "sim/verify/run.hpp"

namespace shardsim {

/// The self-contained page of `run --html`. Past a budget, scenarios are only listed, and then only counted.
class HtmlPage {
 public:
  /// `known` says that the baseline lists its failure.
  void add(const ScenarioResult& result, bool known, const std::string& repeat_command);

  std::string render(const std::string& summary) const;

 private:
  /// Failures have a budget of their own, so that passes cannot crowd them out.
  struct Group {
    std::string html;
    int64_t count = 0;
    int64_t summarised = 0;
    int64_t left_out = 0;
  };

  static std::string render(const Group& group, std::string_view title);

  Group failed_;
  Group known_;
  Group passed_;
};

}  // namespace shardsim
