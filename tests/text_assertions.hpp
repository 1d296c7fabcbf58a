#pragma once

#include <gtest/gtest.h>

#include <string>
#include <string_view>

#include "sim/scenario/node.hpp"

namespace shardsim {

inline testing::AssertionResult holds(std::string_view text, std::string_view part) {
  if (text.find(part) != std::string_view::npos)
    return testing::AssertionSuccess() << "'" << part << "' is in:\n" << text;
  return testing::AssertionFailure() << "'" << part << "' is not in:\n" << text;
}

inline int occurrences(std::string_view text, std::string_view part) {
  int count = 0;
  for (size_t at = text.find(part); at != std::string_view::npos; at = text.find(part, at + part.size())) ++count;
  return count;
}

/// Whether `work` is rejected at `line`, with a message that holds `cause`.
inline testing::AssertionResult rejected_at(int line, std::string_view cause, FunctionRef<void()> work) {
  try {
    work();
  } catch (const InvalidAt& error) {
    if (error.line() == line) return holds(error.what(), cause);
    return testing::AssertionFailure() << "rejected at line " << error.line() << ": " << error.what();
  }
  return testing::AssertionFailure() << "not rejected";
}

}  // namespace shardsim
