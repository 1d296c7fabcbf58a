// Plants faults in `lower` itself, for every caller at once, so a judge that lowered calls too would not see them.

#include <utility>

#include "propagator/lowering.hpp"
#include "sim/spmd/spmd.hpp"
#include "tests/sim/verify/support.hpp"

namespace shardsim {

std::vector<BaseCall> real_lower(const Call& call) asm("__real__ZN8shardsim5lowerERKNS_4CallE");
std::vector<BaseCall> planted_lower(const Call& call) asm("__wrap__ZN8shardsim5lowerERKNS_4CallE");

namespace {

using Mistake = void (*)(std::vector<BaseCall>&);

Mistake planted = nullptr;

void drop_a_write(std::vector<BaseCall>& calls) {
  if (!calls.back().writes.empty()) calls.back().writes.pop_back();
}

void take_another_base(std::vector<BaseCall>& calls) {
  Call& call = calls.back().call;
  if (call.op().name == "aten.add.Tensor")
    call = Call(*builtin_ops().find("aten.sub.Tensor"), call.arguments(), call.tensors());
}

void write_the_other_argument(std::vector<BaseCall>& calls) {
  if (!calls.back().writes.empty()) calls.back().writes[0].slot = calls.back().slots.back();
}

void write_one_more(std::vector<BaseCall>& calls) { calls.back().writes.push_back({0, calls.back().slots.back()}); }

void drop_an_element(std::vector<BaseCall>& calls) {
  if (calls.size() > 1) calls.pop_back();
}

class Lowering : public testing::Test {
 protected:
  void TearDown() override { planted = nullptr; }

  static std::string run(const std::string& line, int processes) {
    return outcome(run_text(R"yaml(
mesh: 2
tensors:
  a: {shape: [4, 3], placements: S(0)}
  b: {shape: [4, 3], placements: S(1)}
  c: {shape: [4, 3], placements: P(sum)}
  mean: {shape: [3]}
  variance: {shape: [3], range: [1, 2]}
program: |
  first = neg(a)
  )yaml" + line,
                            {}, processes),
                   false);
  }

  static void expect_caught(Mistake mistake, const std::vector<std::string>& lines) {
    for (const std::string& line : lines) {
      for (const int processes : {1, 2}) {
        planted = nullptr;
        EXPECT_EQ(run(line, processes), "pass") << line;
        planted = mistake;
        EXPECT_EQ(run(line, processes), "wrong-result at 2") << line;
      }
    }
  }

  static std::string launch_adding(bool judge_values) {
    const auto add = [](Rank& rank) {
      const DTensor x = rank.distribute(Tensor::of({2}, {1, 2}), rank.mesh(), parse_placements("S(0)"));
      rank.call("add_", {x, x});
    };
    const LaunchResult result = launch(Mesh::of({2}), add, {.judge_values = judge_values});
    return result.failure ? std::string(to_string(result.failure->kind)) : "pass";
  }
};

TEST_F(Lowering, ADroppedWriteIsCaught) {
  expect_caught(drop_a_write,
                {"add_(a, b)", "y = mul_(t(c), 2)", "add(a, b, out=c)", "_foreach_neg_([a, b])", "copy_(a, b)", "t_(a)",
                 "native_batch_norm(a, None, None, mean, variance, True, 0.1, 1e-5)"});
}

TEST_F(Lowering, AWrongVariantIsCaught) {
  expect_caught(take_another_base, {"add_(a, b)", "add(a, b, out=c)", "y = _foreach_add([a, b], [b, c])"});
}

TEST_F(Lowering, AWriteToTheWrongTensorIsCaught) {
  expect_caught(write_the_other_argument, {"add_(a, b)", "neg(a, out=b)"});
  expect_caught(
      [](std::vector<BaseCall>& calls) {
        if (calls[0].call.op().name == "aten.add.Tensor") write_one_more(calls);
      },
      {"add_(a, b)"});
}

TEST_F(Lowering, AnElementLeftOutIsCaught) { expect_caught(drop_an_element, {"_foreach_add_([a, b], 1)"}); }

TEST_F(Lowering, TheApiCatchesThemIfAsked) {
  EXPECT_EQ(launch_adding(true), "pass");
  for (const Mistake mistake : {drop_a_write, take_another_base}) {
    planted = mistake;
    EXPECT_EQ(launch_adding(false), "pass");
    EXPECT_EQ(launch_adding(true), "wrong-result");
  }
}

}  // namespace

std::vector<BaseCall> planted_lower(const Call& call) {
  std::vector<BaseCall> calls = real_lower(call);
  if (planted != nullptr) planted(calls);
  return calls;
}

}  // namespace shardsim
