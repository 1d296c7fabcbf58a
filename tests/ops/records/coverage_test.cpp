#include <gtest/gtest.h>

#include <fstream>
#include <iterator>
#include <string>

#include "ops/builtin.hpp"

namespace shardsim {
namespace {

// The ops under `shardsim.` have no counterpart in PyTorch. They run inside the records of the ops that use them.
TEST(Records, CoverEveryBaseOp) {
  std::ifstream file(SHARDSIM_SOURCE_DIR "/tests/ops/records/pytorch.jsonl");
  const std::string records(std::istreambuf_iterator<char>(file), {});
  for (const Op* op : builtin_ops().ops()) {
    if (op->base != nullptr || op->schema.space != "aten") continue;
    EXPECT_TRUE(records.find(op->name + '(') != std::string::npos)
        << op->name << " has no record; run tests/ops/records/record.py";
  }
}

}  // namespace
}  // namespace shardsim
