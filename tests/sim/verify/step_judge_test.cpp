#include "sim/verify/step_judge.hpp"

#include <gtest/gtest.h>

#include <cmath>

#include "tensor/layout.hpp"

namespace shardsim {
namespace {

TensorSpec spec_of(const Shape& shape, const char* placements, DType dtype = DType::float32, int ranks = 2) {
  return {Tensor::meta(shape, dtype), Mesh::of({ranks}), parse_placements(placements)};
}

Sharded pending(const std::vector<double>& first, const std::vector<double>& second, DType dtype) {
  const Shape shape = {std::ssize(first)};
  return {spec_of(shape, "P(sum)", dtype), {Tensor::of(shape, first, dtype), Tensor::of(shape, second, dtype)}};
}

/// A kernel that no registry knows.
WholeCall mapping(Assembled input, double (*function)(double)) {
  return {{std::move(input)}, [function](const Tensors& inputs, bool /*in_float64*/) {
            std::vector<double> values = inputs[0].to_doubles();
            for (double& value : values) value = function(value);
            return Tensors{Tensor::of(inputs[0].shape(), values, inputs[0].dtype())};
          }};
}

double twice(double x) { return 2 * x; }

TEST(StepJudge, KeepsWhatTheRanksComputedAndBlamesTheRankThatIsWrong) {
  const WholeCall call = mapping({Tensor::of({4}, {1, 2, 3, 4})}, twice);
  const auto judge = [&](double last) {
    return judge_step(call, {{spec_of({4}, "S(0)"), {Tensor::of({2}, {2, 4}), Tensor::of({2}, {6, last})}}});
  };
  const double rounded = std::nextafter(8.0F, 9.0F);
  EXPECT_EQ(judge(rounded).results.at(0).value.to_doubles(), (std::vector<double>{2, 4, 6, rounded}));
  EXPECT_EQ(judge(rounded).unchecked, "");
  const Failure failure = judge(8.001).failure.value();
  EXPECT_EQ(failure.kind, FailureKind::wrong_result);
  EXPECT_EQ(failure.ranks, std::vector{1});
}

TEST(StepJudge, ReportsACallThatIsRefusedWhole) {
  const WholeCall call{{}, [](const Tensors&, bool) -> Tensors { refuse("no"); }};
  EXPECT_TRUE(judge_step(call, {}).failure.value().refused_unsharded);
}

TEST(StepJudge, ExcusesAFlipOnlyWhereRoundingWentUnseen) {
  const Sharded input = pending({9, 9}, {-8, -7.5}, DType::bfloat16);
  WholeCall call = mapping(read_pieces(input.spec, input.pieces), [](double x) { return std::floor(x); });
  const auto passes = [&](const std::vector<double>& values) {
    const Tensor piece = Tensor::of({2}, values, DType::bfloat16);
    return !judge_step(call, {{spec_of({2}, "R", DType::bfloat16), {piece, piece}}}).failure;
  };
  EXPECT_FALSE(passes({0, 1}));
  call.rounds_unseen = true;
  EXPECT_TRUE(passes({0, 1}));
  EXPECT_FALSE(passes({1, 0}));
}

TEST(StepJudge, SaysWhenAPassMeansNothing) {
  const WholeCall small = mapping({Tensor::of({1}, {0.25}, DType::bfloat16)}, twice);
  EXPECT_EQ(judge_step(small, {pending({512}, {-512}, DType::bfloat16)}).unchecked,
            "rounding in bfloat16 may be as large as the result");
  EXPECT_EQ(judge_step(mapping({Tensor::of({1}, {NAN})}, twice), {pending({NAN}, {1}, DType::float32)}).unchecked,
            "the result is all NaN");
}

TEST(StepJudge, TellsOverflowFromAWrongValue) {
  const WholeCall call = mapping({Tensor::of({1}, {25000}, DType::float16)}, twice);
  const auto cause = [&](double first) {
    return judge_step(call, {pending({first}, {-40000}, DType::float16)}).failure.value().cause;
  };
  EXPECT_EQ(cause(90000), FailureCause::overflow);
  EXPECT_EQ(cause(60000), FailureCause::other);
  EXPECT_EQ(cause(NAN), FailureCause::other);
}

TEST(StepJudge, MarksTheElementsInWhichReplicasDiffer) {
  const Tensor whole = Tensor::iota({2, 4});
  Sharded moved{{whole.as_meta(), Mesh::of({3, 2}), parse_placements("R, S(1)")}, {}};
  for (int rank = 0; rank < 6; ++rank)
    moved.pieces.push_back(
        take_piece(whole, layout_of(whole.shape(), moved.spec.mesh, moved.spec.placements, rank)).clone());
  EXPECT_FALSE(judge_move({whole}, moved).failure);
  moved.pieces[3].set(2, -1);
  moved.pieces[4].set(1, -1);
  const Failure failure = judge_move({whole}, moved).failure.value();
  EXPECT_EQ(failure.kind, FailureKind::replica_mismatch);
  EXPECT_EQ(failure.wrong.value().positions, (std::vector<int64_t>{1, 6}));
}

}  // namespace
}  // namespace shardsim
