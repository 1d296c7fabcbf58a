#include <thread>

#include "support.hpp"

namespace shardsim::testing {
namespace {

using enum DType;

Tensor counting(const Shape& shape, DType dtype = float32) { return Tensor::iota(shape).to(dtype); }

TEST(Reductions, SumAnySetOfDims) {
  const Tensor x = counting({2, 3, 2});
  EXPECT_TRUE(holds(run("sum", {x}), {66}));
  EXPECT_TRUE(holds(run("sum", {x, Shape{-1}}), {1, 5, 9, 13, 17, 21}));
  EXPECT_TRUE(holds(run("sum", {x, Shape{1}}), {6, 9, 24, 27}));
  EXPECT_TRUE(holds(run("sum", {x, Shape{0, 2}}), {14, 22, 30}));
  EXPECT_TRUE(holds(run("mean", {x.transpose(0, 2), Shape{0, 1}}), {2.5, 8.5}));
  EXPECT_EQ(run("sum", {x, Shape{0, 2}, true}).shape(), (Shape{1, 3, 1}));
  EXPECT_TRUE(holds(run("sum", {Tensor::of({}, {3}), Shape{-1}}), {3}));
}

TEST(Reductions, IntegersWidenUnlessADtypeIsGiven) {
  const Tensor x = vector_of({100, 100}, int8);
  EXPECT_TRUE(holds(run("sum", {x}), {200}));
  EXPECT_TRUE(holds(run("sum", {x, {"dtype", int8}}), {-56}));
  EXPECT_TRUE(holds(run("prod", {x}), {10000}));
  EXPECT_TRUE(holds(run("sum", {vector_of({0.75, 1.75}), {"dtype", int64}}), {1}));
}

TEST(Reductions, LongSumsStayAccurate) {
  const Tensor tenths = Tensor::full({1 << 17, 2}, 0.1, float32);
  EXPECT_TRUE(holds(run("mean", {tenths}), {0.1}, 1e-8));
  EXPECT_TRUE(holds(run("mean", {tenths, Shape{0}}), {0.1, 0.1}, 1e-8));
  EXPECT_TRUE(holds(run("sum", {Tensor::full({4096}, 1, bfloat16)}), {4096}));
  EXPECT_TRUE(holds(run("var", {vector_of({1e6 + 1, 1e6 + 2, 1e6 + 3})}), {1}));
}

TEST(Reductions, OverNoElementsGiveTheIdentityOrAreRefused) {
  const Tensor none = Tensor::zeros({0, 2}, float32);
  EXPECT_TRUE(holds(run("sum", {none, Shape{0}}), {0, 0}));
  EXPECT_TRUE(holds(run("prod", {none}), {1}));
  EXPECT_TRUE(holds(run("all", {none}), {1}));
  EXPECT_TRUE(holds(run("mean", {none}), {kNan}));
  EXPECT_TRUE(holds(run("logsumexp", {none, Shape{0}}), {-kInf, -kInf}));
  EXPECT_TRUE(holds(run("amax", {none, Shape{1}}), {}));
  for (const char* op : {"amax", "min", "argmax"}) EXPECT_TRUE(refused(op, {none}, "no elements"));
  EXPECT_TRUE(refused("linalg_vector_norm", {none, kInf}, "no elements"));
}

TEST(Reductions, AnEmptyListMeansAllDimsButForAnyAndAll) {
  const Tensor x = vector_of({0, 2});
  EXPECT_TRUE(holds(run("sum", {x, Shape{}}), {2}));
  EXPECT_TRUE(holds(run("any", {x, Shape{}}), {0, 1}));
  EXPECT_EQ(run("any", {x.to(uint8)}).dtype(), uint8);
}

TEST(Reductions, NormsAndSpreads) {
  const Tensor x = vector_of({3, -4});
  const std::pair<double, double> norms[] = {{2, 5}, {1, 7}, {0, 2}, {kInf, 4}, {-kInf, 3}, {-1, 12.0 / 7}};
  for (const auto& [order, want] : norms) EXPECT_TRUE(holds(run("linalg_vector_norm", {x, order}), {want})) << order;
  EXPECT_TRUE(holds(run("var", {x}), {24.5}));
  EXPECT_TRUE(holds(run("std", {x, false}), {3.5}));
  EXPECT_TRUE(holds(run("var", {x, {"correction", 5}}), {kInf}));
  EXPECT_TRUE(holds(run_all("var_mean", {x})[1], {-0.5}));
  EXPECT_TRUE(holds(run("nansum", {vector_of({1, kNan, 2})}), {3}));
  EXPECT_TRUE(holds(run("logsumexp", {Tensor::full({1000}, 500, float32), Shape{0}}), {500 + std::log(1000)}));
}

TEST(Reductions, NanWinsAndTiesGoToTheLowestIndex) {
  const Tensor x = Tensor::of({2, 4}, {1, 5, 5, 1, 2, kNan, 9, kNan});
  const Tensors largest = run_all("max", {x, 1});
  EXPECT_TRUE(holds(largest[0], {5, kNan}));
  EXPECT_TRUE(holds(largest[1], {1, 1}));
  EXPECT_TRUE(holds(run("argmin", {x, 1}), {0, 1}));
  EXPECT_TRUE(holds(run("argmax", {x}), {5}));
  const Tensor long_row = counting({100});
  long_row.set(18, kNan);
  EXPECT_TRUE(holds(run("amax", {long_row}), {kNan}));
}

TEST(Reductions, RefusalsNameTheValue) {
  const Tensor x = counting({2, 3});
  EXPECT_TRUE(refused("sum", {x, Shape{7}}, "7"));
  EXPECT_TRUE(refused("sum", {x, Shape{1, -1}}, "dim 1 appears twice"));
  EXPECT_TRUE(refused("mean", {x.to(int32)}, "int32"));
  EXPECT_TRUE(refused("linalg_vector_norm", {x, {"dtype", float16}}, "float16"));
  EXPECT_TRUE(refused("cumsum", {x, -3}, "-3"));
  EXPECT_TRUE(refused("topk", {x, 4}, "k = 4"));
}

TEST(Sequences, RunningTotals) {
  const Tensor x = Tensor::of({2, 3}, {1, 2, 3, 4, 5, 6}, int8);
  EXPECT_TRUE(holds(run("cumsum", {x, 0}), {1, 2, 3, 5, 7, 9}));
  EXPECT_TRUE(holds(run("cumprod", {x, 1}), {1, 2, 6, 4, 20, 120}));
}

TEST(Sequences, SortIsStableAndPutsNanLast) {
  const Tensor x = vector_of({3, kNan, 1, 3});
  EXPECT_TRUE(holds(run("sort", {x}), {1, 3, 3, kNan}));
  EXPECT_TRUE(holds(run_all("sort", {x})[1], {2, 0, 3, 1}));
  EXPECT_TRUE(holds(run_all("sort", {x, 0, true})[1], {1, 0, 3, 2}));
  EXPECT_TRUE(holds(run_all("topk", {x, 2, 0, false})[1], {2, 0}));
  EXPECT_TRUE(holds(run("topk", {counting({3, 2}), 2, 0}), {4, 5, 2, 3}));
}

/// Small whole numbers, whose products are exact in any order.
Tensor whole_numbers(const Shape& shape, uint64_t seed) { return run("round", {random_tensor(shape, seed)}); }

TEST(Products, SmallOnes) {
  const Tensor a = Tensor::of({2, 2}, {1, 2, 3, 4});
  EXPECT_TRUE(holds(run("mm", {a, a}), {7, 10, 15, 22}));
  EXPECT_TRUE(holds(run("dot", {vector_of({100, 100}, int8), vector_of({1, 1}, int8)}), {-56}));
  EXPECT_TRUE(holds(run("addmm", {vector_of({1, 2}), a, a, {"beta", 10}, {"alpha", -1}}), {3, 10, -5, -2}));
  EXPECT_TRUE(holds(run("addmm", {vector_of({kNan}), a, a, {"beta", 0}}), {7, 10, 15, 22}));
  EXPECT_TRUE(holds(run("mm", {Tensor::zeros({1, 0}, float32), Tensor::zeros({0, 2}, float32)}), {0, 0}));
}

TEST(Products, FloatsOfAnyStridesMatchIntegers) {
  const Tensor base = whole_numbers({2, 40, 40}, 1);
  const Tensor factors[] = {
      base.narrow(1, 0, 20).narrow(2, 3, 20), base.narrow(1, 5, 20).narrow(2, 0, 20).transpose(1, 2),
      base.narrow(1, 0, 20, 2).narrow(2, 0, 20, 2), base.narrow(1, 0, 1).narrow(2, 0, 20).expand({2, 20, 20})};
  for (const Tensor& left : factors) {
    for (const Tensor& right : factors) {
      const std::vector<double> want = run("bmm", {left.to(int64), right.to(int64)}).to_doubles();
      EXPECT_TRUE(holds(run("bmm", {left, right}), want, 0));
      EXPECT_TRUE(holds(run("bmm", {left.to(float64), right.to(float64)}), want, 0));
    }
  }
}

TEST(Products, TilesCoverALargeResult) {
  const Tensor a = whole_numbers({515, 600}, 2);
  const Tensor b = whole_numbers({600, 512}, 3);
  const Tensor by_rows = run("mm", {a, b});
  EXPECT_TRUE(identical(run("mm", {b.transpose(0, 1), a.transpose(0, 1)}), by_rows.transpose(0, 1)));
  EXPECT_TRUE(identical(run("mm", {a.narrow(0, 250, 265), b}), by_rows.narrow(0, 250, 265)));
}

TEST(Products, ThreadsMayMultiplyAtOnce) {
  int wrong[4] = {};
  std::vector<std::thread> threads;
  for (int& count : wrong) {
    const Call call = call_of("mm", {whole_numbers({48, 48}, threads.size()), whole_numbers({48, 48}, 9)});
    threads.emplace_back([&count, call, want = evaluate(builtin_ops(), call)[0]] {
      for (int i = 0; i < 3000; ++i) count += identical(evaluate(builtin_ops(), call)[0], want) ? 0 : 1;
    });
  }
  for (std::thread& thread : threads) thread.join();
  for (const int count : wrong) EXPECT_EQ(count, 0);
}

TEST(Products, RefusalsNameTheOperands) {
  const Tensor a = counting({2, 3});
  const Tensor b = counting({3, 2});
  EXPECT_TRUE(refused("mm", {a, a}, "float32[2, 3] by float32[2, 3]"));
  EXPECT_TRUE(refused("mm", {a, b.to(float64)}, "float64[3, 2]"));
  EXPECT_TRUE(refused("bmm", {a, b}, "3-d"));
  EXPECT_TRUE(refused("addmm", {counting({4, 2, 2}), a, b}, "[4, 2, 2]"));
}

}  // namespace
}  // namespace shardsim::testing
