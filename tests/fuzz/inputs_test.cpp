#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <iterator>

#include "tests/fuzz/targets.hpp"

namespace shardsim {
namespace {

TEST(FuzzInputs, AreAcceptedUnlessTheirNameStartsWithBad) {
  int count = 0;
  for (const auto& parser : std::filesystem::directory_iterator(SHARDSIM_SOURCE_DIR "/tests/fuzz/inputs")) {
    for (const auto& input : std::filesystem::directory_iterator(parser)) {
      std::ifstream file(input.path(), std::ios::binary);
      const std::string text(std::istreambuf_iterator<char>(file), {});
      const bool is_bad = input.path().filename().string().starts_with("bad");
      EXPECT_EQ(feed_parser(parser.path().filename().string(), text), !is_bad) << input.path();
      ++count;
    }
  }
  EXPECT_GT(count, 0);
}

}  // namespace
}  // namespace shardsim
