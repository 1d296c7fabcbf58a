#include "sim/plugin/loader.hpp"

#include <gtest/gtest.h>

#include "ops/builtin.hpp"
#include "sim/checker/strategy_check.hpp"

namespace shardsim {
namespace {

std::string library(const std::string& name) { return std::string(PLUGIN_FOLDER) + "/lib" + name + "_plugin.so"; }

void expect_rejected(const std::string& path, const std::string& cause) {
  Registry registry(&builtin_ops());
  try {
    load_plugin(path, registry);
    ADD_FAILURE() << path << " was loaded";
  } catch (const InvalidInput& error) {
    EXPECT_NE(std::string(error.what()).find(cause), std::string::npos) << error.what();
    EXPECT_NE(std::string(error.what()).find(path), std::string::npos) << error.what();
  }
}

TEST(Plugin, EveryOpOfTheExampleIsExercisedAndRight) {
  Registry registry(&builtin_ops());
  load_plugin(library("demo"), registry);
  EXPECT_EQ(registry.find("demo.softsign_")->origin, Origin::inplace);
  EXPECT_EQ(builtin_ops().find("demo.softsign"), nullptr);
  for (const char* name : {"mean_square", "softsign", "softsign_", "softsign.out", "scale_rows", "swiglu"}) {
    const StrategyReport report = check_strategy(registry, *registry.find(std::string("demo.") + name), {.calls = 16});
    EXPECT_GT(report.runs, 0) << name;
    EXPECT_FALSE(report.rules.empty()) << name;
    for (const RuleReport& rule : report.rules) EXPECT_NE(rule.verdict, Verdict::refuted) << name << ": " << rule.rule;
  }
}

TEST(Plugin, BadLibrariesGetAClearError) {
  expect_rejected(library("missing"), "no such file");
  expect_rejected(SHARDSIM_SOURCE_DIR "/CMakeLists.txt", "cannot be loaded");
  expect_rejected(library("empty"), "is no shardsim plugin");
  expect_rejected(library("outdated"), "built for shardsim 0.0.1");
  expect_rejected(library("throwing"), "no licence file");
}

}  // namespace
}  // namespace shardsim
