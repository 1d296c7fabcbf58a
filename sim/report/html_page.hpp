#pragma once

#include <cstdint>
#include <string>

#include "sim/report/ledger.hpp"
#include "sim/verify/run.hpp"

namespace shardsim {

/// The self-contained page of `--html`. Past a budget, rows are only listed, and then only counted.
class HtmlPage {
 public:
  /// `known` says that the baseline lists its failure.
  void add(const ScenarioResult& result, bool known, const std::string& repeat_command);
  /// Any command's row. After its details come the pictures of `scenario`, if given, and the markup `more`.
  void add_row(const Row& row, bool known, const ScenarioResult* scenario, const std::string& more);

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
  /// Untested rows, and passes that leave something unchecked.
  Group unchecked_;
  Group passed_;
};

}  // namespace shardsim
