#include <algorithm>
#include <cmath>
#include <numeric>

#include "propagator/evaluate.hpp"
#include "sim/runtime/split.hpp"
#include "sim/verify/assemble.hpp"
#include "tests/sim/verify/support.hpp"

namespace shardsim {
namespace {

constexpr int kLayers = 20;
constexpr int kLinesALayer = 10;

/// A tensor-parallel residual network of 200 lines. In one layer, `planted` takes the place of the second product.
std::string deep_network(const std::string& dtype, int planted_layer = -1) {
  std::string text = fmt::format(R"yaml(
mesh: [2, 4]
tensors:
  x: {{shape: [6, 32], dtype: {0}, placements: [S(0), R]}}
  up: {{shape: [32, 52], dtype: {0}, placements: [R, S(1)], range: [-0.3, 0.3]}}
  down: {{shape: [52, 32], dtype: {0}, placements: [R, S(0)], range: [-0.3, 0.3]}}
  bias: {{shape: [32], dtype: {0}, placements: [R, P(sum)]}}
program: |
)yaml",
                                 dtype);
  for (int layer = 0; layer < kLayers; ++layer) {
    text += fmt::format(R"(  n = rms_norm(x, [32])
  h = gelu(mm(n, up))
  y = {}(h, down)
  y = add(y, bias)
  y = sub(y, mean(y, [0], True))
  x = add(x, redistribute(y, [S(0), R]))
  a = _log_softmax(redistribute(x, [S(0), S(1)]), 1, False)
  best = argmax(a, 1)
  g = mm(t(h), a)
  size = linalg_vector_norm(g)
)",
                        layer == planted_layer ? "test.planted" : "mm");
  }
  return text;
}

/// Registers `test.planted`: a sharded matrix product whose local results are spoilt by `spoil`.
void plant(Registry& registry, void (*spoil)(const Tensor& piece, int rank)) {
  const Op& mm = *builtin_ops().find("aten.mm.default");
  registry.define("test::planted(Tensor self, Tensor mat2) -> Tensor")
      .shapes(mm.shapes)
      .kernel(mm.kernel)
      .rules([](RuleSet& rules) { rules.pattern("mk,kn->mn"); })
      .local_step([spoil](const LocalCall& local) {
        Tensors outputs = run_kernel(local.call);
        spoil(outputs[0], local.rank);
        return outputs;
      });
  registry.derive_variants();
}

class DeepNetwork : public testing::TestWithParam<std::string> {
 protected:
  static void expect_caught(void (*spoil)(const Tensor& piece, int rank)) {
    Registry registry(&builtin_ops());
    plant(registry, spoil);
    for (int seed = 0; seed < 10; ++seed) {
      const int layer = 2 * seed + 1;
      const ScenarioResult result =
          run_text(deep_network(GetParam(), layer), {.seed = static_cast<uint64_t>(seed)}, 1, registry);
      EXPECT_EQ(outcome(result, false), fmt::format("wrong-result at {}", layer * kLinesALayer + 3)) << "seed " << seed;
    }
  }
};

TEST_P(DeepNetwork, RoundingIsNoAlarm) {
  for (uint64_t seed = 0; seed < 30; ++seed)
    EXPECT_TRUE(passes(run_text(deep_network(GetParam()), {.seed = seed}))) << "seed " << seed;
}

TEST_P(DeepNetwork, AFactorOfSixteenFifteenthsIsCaughtAtItsLine) {
  expect_caught([](const Tensor& piece, int /*rank*/) {
    for (int64_t i = 0; i < piece.numel(); ++i) piece.set(i, piece.at(i).to_double() * 16 / 15);
  });
}

TEST_P(DeepNetwork, OneWrongElementIsCaughtAtItsLine) {
  expect_caught([](const Tensor& piece, int rank) {
    if (rank == 5) piece.set(7, piece.at(7).to_double() + (piece.dtype() == DType::float32 ? 1e-4 : 0.125));
  });
}

INSTANTIATE_TEST_SUITE_P(DTypes, DeepNetwork, testing::Values("float32", "bfloat16"));

TEST(Cancellation, InsideAKernelIsNoAlarmAndHidesNoWrongRule) {
  // g - exp(o) * g, which for o near zero leaves little but the rounding of g's pieces.
  const auto run = [](const std::string& dtype, const std::string& rule) {
    return outcome(run_text(fmt::format(R"yaml(
mesh: 4
tensors:
  g: {{shape: [2000, 1], dtype: {0}, placements: P(sum)}}
  o: {{shape: [2000, 1], dtype: {0}, range: [-0.001, 0]}}
rules: {{aten._log_softmax_backward_data.default: ["{1}"]}}
program: y = _log_softmax_backward_data(g, o, 1, torch.{0})
)yaml",
                                        dtype, rule)),
                   false);
  };
  for (const char* dtype : {"float32", "float64"}) {
    EXPECT_EQ(run(dtype, "P(sum), R -> P(sum)"), "pass") << dtype;
    EXPECT_EQ(run(dtype, "P(sum), R -> P(avg)"), "wrong-result at 1") << dtype;
  }
}

TEST(Drift, GrowsWithTheRoundingOfTheDType) {
  const std::string program = ", placements: S(1)}}, program: ['y = mm(x, t(x))', 'z = tanh(y)']}";
  const auto drift = [&](const std::string& dtype) {
    return run_text("{mesh: 4, tensors: {x: {shape: [8, 64], dtype: " + dtype + program, {.drift = true}).drift.value();
  };
  EXPECT_LT(drift("float32"), 1e-5);
  EXPECT_GT(drift("bfloat16"), 1e-4);
}

Tensors split(const Tensor& whole, const TensorSpec& spec) {
  Tensors pieces;
  for (int rank = 0; rank < spec.mesh.size(); ++rank) {
    pieces.push_back(pending_contribution(take_piece(whole, layout_of(whole.shape(), spec.mesh, spec.placements, rank)),
                                          spec, 3, rank));
  }
  return pieces;
}

TEST(Splits, AreUnequalAndAddUpExactly) {
  for (const DType dtype : kAllDTypes) {
    for (const char* text : {"P(sum), S(0), P(sum)", "P(avg), R, P(sum)", "P(max), P(max), R", "R, S(0), P(min)",
                             "P(product), R, P(product)"}) {
      const TensorSpec spec{Tensor::meta({161}, dtype), Mesh::of({3, 2, 5}), parse_placements(text)};
      if (!can_be_pending(dtype, spec.placements[0].reduction)) continue;
      const Tensor whole = generate_piece(spec.meta, {}, 1, {{{0, 161}}});
      const Tensors pieces = split(whole, spec);
      EXPECT_FALSE(check_pieces(spec, pieces)) << to_string(spec);
      EXPECT_EQ(assemble(spec, pieces).value.to_doubles(), whole.to_doubles()) << to_string(spec);
      EXPECT_FALSE(identical(pieces[0], pieces[21])) << to_string(spec);
    }
  }
}

TEST(Splits, FollowTheValuesWithBothSignsOnAnyNumberOfRanks) {
  for (const DType dtype : {DType::float16, DType::bfloat16, DType::float32, DType::float64}) {
    for (const double size : {0x1p-10, 1.0, 0x1p13}) {
      const Tensor whole = generate_piece(Tensor::meta({8}, dtype), Domain::between(size, 2 * size), 1, {{{0, 8}}});
      for (const char* text : {"P(sum)", "P(avg)"}) {
        for (const int ranks : {2, 3, 4, 7, 500}) {
          const TensorSpec spec{whole.as_meta(), Mesh::of({ranks}), parse_placements(text)};
          SCOPED_TRACE(fmt::format("{} near {} on {} ranks", to_string(spec), size, ranks));
          const Tensors pieces = split(whole, spec);
          const Assembled sum = assemble(spec, pieces);
          ASSERT_TRUE(identical(sum.value, whole));
          for (int64_t i = 0; i < whole.numel(); ++i) {
            double sizes = 0;
            for (const Tensor& piece : pieces) sizes += std::abs(piece.at(i).to_double());
            ASSERT_LT(sizes / (spec.placements[0].is_partial(Reduction::avg) ? ranks : 1), 8 * whole.at(i).to_double());
            ASSERT_TRUE(std::any_of(pieces.begin(), pieces.end(),
                                    [&](const Tensor& piece) { return piece.at(i).to_double() < -size / 32; }));
          }
        }
      }
    }
  }
}

TEST(Splits, OfEighthsAddUpExactlyInAnyOrder) {
  const Tensor whole = Tensor::of({5}, {0, 0.125, -3, 77.625, 1023.875});
  for (const int ranks : {2, 6, 4096}) {
    const Tensors pieces = split(whole, {whole.as_meta(), Mesh::of({ranks}), {Placement::partial()}});
    for (int64_t i = 0; i < whole.numel(); ++i) {
      std::vector<float> terms;
      for (const Tensor& piece : pieces) terms.push_back(piece.data<float>()[i]);
      // The order with the largest sums on the way.
      std::sort(terms.begin(), terms.end());
      EXPECT_EQ(std::accumulate(terms.begin(), terms.end(), 0.0F), whole.data<float>()[i]) << ranks;
    }
  }
}

TEST(Splits, InputsDependOnTheSeedAloneAndStayInRange) {
  const Tensor meta = Tensor::meta({50, 20}, DType::bfloat16);
  const Domain domain = Domain::between(0.9, 1);
  const Tensor whole = generate_piece(meta, domain, 5, {{{0, 50}}, {{0, 20}}});
  const Layout layout = layout_of(meta.shape(), Mesh::of({3, 2}), parse_placements("_S(0, 2), S(1)"), 3);
  EXPECT_TRUE(identical(generate_piece(meta, domain, 5, layout), take_piece(whole, layout)));
  EXPECT_FALSE(identical(generate_piece(meta, domain, 6, layout), take_piece(whole, layout)));
  for (const double value : whole.to_doubles()) ASSERT_TRUE(value >= 0.9 && value < 1) << value;
}

}  // namespace
}  // namespace shardsim
