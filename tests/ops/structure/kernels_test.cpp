#include <gtest/gtest.h>

#include <cmath>

#include "tests/ops/structure/support.hpp"

namespace shardsim::testing {
namespace {

using Arguments = std::vector<Argument>;

Tensors run_all(const std::string& op, const Arguments& arguments, const Keywords& keywords = {}) {
  return evaluate(builtin_ops(), make_call(op, arguments, keywords));
}

Tensor run(const std::string& op, const Arguments& arguments, const Keywords& keywords = {}) {
  return run_all(op, arguments, keywords).at(0);
}

/// The first result's values, nested: `[[1, 2], [3, 4]]`.
std::string values(const std::string& op, const Arguments& arguments, const Keywords& keywords = {}) {
  return format_values(run(op, arguments, keywords));
}

Shape strides(const std::string& op, const Arguments& arguments, const Keywords& keywords = {}) {
  return infer_outputs(builtin_ops(), make_call(op, arguments, keywords)).at(0).strides();
}

::testing::AssertionResult refuses(const std::string& op, const Arguments& arguments, const std::string& reason,
                                   const Keywords& keywords = {}) {
  try {
    run_all(op, arguments, keywords);
  } catch (const Error& error) {
    if (std::string(error.what()).find(reason) != std::string::npos) return ::testing::AssertionSuccess();
    return ::testing::AssertionFailure() << "the reason is: " << error.what();
  }
  return ::testing::AssertionFailure() << op << " ran";
}

Tensor ints(const Shape& shape) { return counting(shape, DType::int64); }
Tensor matrix(const Shape& shape, const Shape& entries) { return Tensor::of_integers(shape, entries); }
Tensor mask(const Shape& flags) { return longs(flags).to(DType::boolean); }

TEST(Views, ShowTheRightElements) {
  const Tensor x = ints({2, 3});
  EXPECT_EQ(values("view", {x, Shape{3, -1}}), "[[1, 2], [3, 4], [5, 6]]");
  EXPECT_EQ(values("view", {x.transpose(0, 1), Shape{6}}), "[1, 4, 2, 5, 3, 6]");
  EXPECT_EQ(values("t", {x}), "[[1, 4], [2, 5], [3, 6]]");
  EXPECT_EQ(values("expand", {ints({2, 1}), Shape{-1, 2}}), "[[1, 1], [2, 2]]");
  EXPECT_EQ(values("diagonal", {x, 1}), "[2, 6]");
  EXPECT_EQ(values("diagonal", {x, INT64_MIN}), "[]");
  EXPECT_EQ(values("select", {x, 1, -1}), "[3, 6]");
  EXPECT_EQ(values("narrow", {x, 1, -2, 1}), "[[2], [5]]");
  EXPECT_EQ(values("narrow", {x, 1, Tensor::of_integers({}, {1}), 2}), "[[2, 3], [5, 6]]");
  EXPECT_EQ(values("pixel_shuffle", {ints({4, 1, 2}), 2}), "[[[1, 3, 2, 4], [5, 7, 6, 8]]]");
  EXPECT_EQ(run("squeeze", {ints({1, 2, 1}), Shape{0, 1}}).shape(), (Shape{2, 1}));
  EXPECT_EQ(run("flatten", {ints({})}).shape(), Shape{1});
  EXPECT_EQ(run("unflatten", {ints({0, 4}), 1, Shape{-1, 2}}).shape(), (Shape{0, 2, 2}));
}

TEST(Views, SliceBoundsClamp) {
  const Tensor x = ints({5});
  EXPECT_EQ(values("slice", {x, 0, -99, INT64_MAX, 2}), "[1, 3, 5]");
  EXPECT_EQ(values("slice", {x, 0, 4, 2}), "[]");
  EXPECT_EQ(values("slice", {x, 0, INT64_MIN, Value(), INT64_MAX}), "[1]");
}

TEST(Views, SplitsEndInAShortPiece) {
  const Tensors pieces = run_all("chunk", {ints({5}), 4});
  ASSERT_EQ(pieces.size(), 3U);
  EXPECT_EQ(format_values(pieces[2]), "[5]");
  EXPECT_EQ(run_all("chunk", {ints({0}), 4}).size(), 4U);
  EXPECT_EQ(format_values(run_all("split_with_sizes", {ints({5}), Shape{1, 0, 4}})[2]), "[2, 3, 4, 5]");
  EXPECT_TRUE(run_all("unbind", {ints({0, 2})}).empty());
}

TEST(Views, AliasWhereStridesAllow) {
  const Tensor x = ints({2, 3});
  EXPECT_TRUE(run("reshape", {x, Shape{6}}).shares_storage(x));
  EXPECT_FALSE(run("reshape", {x.transpose(0, 1), Shape{6}}).shares_storage(x));
  EXPECT_TRUE(run("contiguous", {x}).shares_storage(x));
  EXPECT_FALSE(run("contiguous", {x.transpose(0, 1)}).shares_storage(x));
}

TEST(Views, RefusalsNameTheValue) {
  const Tensor x = ints({2, 3});
  EXPECT_TRUE(refuses("view", {x, Shape{4, -1}}, "[4, -1] do not hold 6 elements"));
  EXPECT_TRUE(refuses("view", {x, Shape{-1, -1}}, "only one size"));
  EXPECT_TRUE(refuses("view", {ints({0}), Shape{-1, 0}}, "could be any size"));
  EXPECT_TRUE(refuses("expand", {x, Shape{4, 3}}, "does not broadcast to [4, 3]"));
  EXPECT_TRUE(refuses("permute", {x, Shape{1, -1}}, "dim 1 is named twice"));
  EXPECT_TRUE(refuses("slice", {x, 0, 0, 1, 0}, "step is 0"));
  EXPECT_TRUE(refuses("narrow", {x, 1, 2, INT64_MAX}, "do not fit dim 1 of size 3"));
  EXPECT_TRUE(refuses("split_with_sizes", {x, Shape{1, 2}}, "do not add up to the size 2"));
  EXPECT_TRUE(refuses("unbind", {ints({1}).expand({int64_t{1} << 40})}, "past the limit"));
}

TEST(Copies, StridesFollowTheMemoryFormat) {
  const Tensor image = ints({2, 3, 4, 5});
  const Tensor channels_last = ints({2, 4, 5, 3}).permute({0, 3, 1, 2});
  const Shape expected = {60, 1, 15, 3};
  EXPECT_EQ(strides("clone", {image}, {{"memory_format", Constant::channels_last}}), expected);
  EXPECT_EQ(strides("zeros_like", {channels_last}), expected);
  EXPECT_EQ(strides("cat", {Tensors{channels_last, channels_last}}), expected);
  EXPECT_EQ(strides("cat", {Tensors{channels_last, image}}), image.strides());
  EXPECT_EQ(strides("clone", {ints({4, 6}).transpose(0, 1).narrow(0, 0, 3, 2)}), (Shape{1, 3}));
  EXPECT_EQ(strides("clone", {ints({2, 1}).expand({2, 3})}), (Shape{3, 1}));
  EXPECT_TRUE(refuses("clone", {ints({2})}, "needs 4 dims", {{"memory_format", Constant::channels_last}}));
}

TEST(Copies, KeepTheValuesOfATransposedTensor) {
  for (const int64_t columns : {0, 3, 8, 19}) {
    const Tensor transposed = counting({2, columns, 5}).transpose(1, 2);
    EXPECT_EQ(run("clone", {transposed}).to_doubles(), transposed.to_doubles()) << columns;
  }
}

TEST(Copies, BroadcastAndCast) {
  EXPECT_EQ(values("copy_", {ints({2, 2}), Tensor::of({2}, {1.9, -1.9})}), "[[1, -1], [1, -1]]");
  EXPECT_EQ(values("_to_copy", {longs({300})}, {{"dtype", DType::int8}}), "[44]");
  EXPECT_EQ(values("fill_", {ints({2}), 7.5}), "[7, 7]");
  EXPECT_TRUE(refuses("copy_", {ints({3}), ints({1, 3})}, "[1, 3], which does not broadcast"));
  EXPECT_TRUE(refuses("fill_", {counting({2}, DType::int8), 300}, "300 does not fit in int8"));
}

TEST(Factories, InferDTypesAndLengths) {
  EXPECT_EQ(describe(run("full", {Shape{2}, true})), "bool[2]");
  EXPECT_EQ(describe(run("full", {Shape{2}, 1.5})), "float32[2]");
  EXPECT_EQ(describe(run("scalar_tensor", {3})), "float32[]");
  EXPECT_EQ(values("new_ones", {ints({5}), Shape{1, 2}}), "[[1, 1]]");
  EXPECT_EQ(values("arange", {5, 0, -2}), "[5, 3, 1]");
  EXPECT_EQ(run("arange", {0, 1, 0.25}).to_doubles(), (std::vector<double>{0, 0.25, 0.5, 0.75}));
  EXPECT_EQ(run("arange", {INT64_MAX - 2, INT64_MAX}).to_integers(), (Shape{INT64_MAX - 2, INT64_MAX - 1}));
  EXPECT_EQ(values("eye", {2, 3}, {{"dtype", DType::int64}}), "[[1, 0, 0], [0, 1, 0]]");
  EXPECT_TRUE(refuses("arange", {0, 3, 0}, "0 to 3 in steps of 0"));
  EXPECT_TRUE(refuses("arange", {INT64_MAX, INT64_MAX - 2}, "no way"));
  EXPECT_TRUE(refuses("zeros", {Shape{INT64_MAX, 4}}, "past the limit"));
}

TEST(Rearrangements, PutElementsInPlace) {
  const Tensor x = ints({2, 2});
  EXPECT_EQ(values("cat", {Tensors{x, ints({0}), ints({2, 1})}, -1}), "[[1, 2, 1], [3, 4, 2]]");
  EXPECT_EQ(run("cat", {Tensors{x, counting({0}, DType::float64)}}).dtype(), DType::float64);
  EXPECT_EQ(values("stack", {Tensors{ints({2}), longs({7, 8})}, 1}), "[[1, 7], [2, 8]]");
  EXPECT_EQ(values("repeat", {ints({2}), Shape{2, 2}}), "[[1, 2, 1, 2], [1, 2, 1, 2]]");
  EXPECT_EQ(values("roll", {x, Shape{1}}), "[[4, 1], [2, 3]]");
  EXPECT_EQ(values("roll", {ints({3}), Shape{-4}, Shape{0}}), "[2, 3, 1]");
  EXPECT_EQ(values("flip", {x, Shape{0, -1}}), "[[4, 3], [2, 1]]");
  EXPECT_EQ(values("constant_pad_nd", {x, Shape{1, -1}, 9}), "[[9, 1], [9, 3]]");
  EXPECT_EQ(values("tril", {ints({2, 3})}), "[[1, 0, 0], [4, 5, 0]]");
  EXPECT_EQ(values("triu", {ints({2, 3}), 1}), "[[0, 2, 3], [0, 0, 6]]");
  EXPECT_EQ(values("slice_scatter", {ints({4}), longs({8, 9}), 0, 1, Value(), 2}), "[1, 8, 3, 9]");
  EXPECT_EQ(values("select_backward", {ints({2}), Shape{2, 2}, 1, -1}), "[[0, 1], [0, 2]]");
  EXPECT_TRUE(refuses("cat", {Tensors{x, ints({3, 3})}}, "tensor 1 has shape [3, 3]"));
  EXPECT_TRUE(refuses("repeat", {x, Shape{INT64_MAX, 1}}, "overflows"));
  EXPECT_TRUE(refuses("constant_pad_nd", {x, Shape{2, -3}}, "crops more"));
}

TEST(Embedding, LooksUpRowsAndAddsTheirGradients) {
  EXPECT_EQ(values("embedding", {ints({3, 2}), matrix({1, 2}, {2, 0})}), "[[[5, 6], [1, 2]]]");
  const Tensor grad = counting({4, 1});
  const Tensor rows = longs({2, 0, 2, 1});
  EXPECT_EQ(run("embedding_dense_backward", {grad, rows, 3, 1, false}).to_doubles(), (std::vector<double>{2, 0, 4}));
  EXPECT_EQ(run("embedding_dense_backward", {grad, rows, 3, -1, true}).to_doubles(), (std::vector<double>{2, 4, 2}));
  EXPECT_TRUE(refuses("embedding", {ints({3, 2}), longs({-1})}, "index -1 is out of range"));
  EXPECT_TRUE(refuses("embedding", {ints({3, 2}), counting({1})}, "indices are float32"));
  EXPECT_TRUE(refuses("embedding_dense_backward", {grad, rows, 2, -1, false}, "index 2 is out of range"));
}

TEST(Indexing, PlacesTheIndexedBlock) {
  const Tensor cube = ints({2, 2, 2});
  EXPECT_EQ(values("index", {cube, Tensors{{}, longs({-1}), longs({0, 1})}}), "[[3, 4], [7, 8]]");
  EXPECT_EQ(values("index", {cube, Tensors{longs({1, 0, 1}), {}, longs({0})}}), "[[5, 7], [1, 3], [5, 7]]");
  EXPECT_EQ(values("index", {cube, Tensors{mask({1, 0, 0, 1}).reshape({2, 2})}}), "[[1, 2], [7, 8]]");
  EXPECT_EQ(values("index_select", {ints({2, 3}), 1, longs({2, 2})}), "[[3, 3], [6, 6]]");
  EXPECT_TRUE(refuses("index", {cube, Tensors{longs({2})}}, "index 2 is out of range"));
  EXPECT_TRUE(refuses("index", {cube, Tensors{mask({1, 0, 0})}}, "mask of shape [3]"));
  EXPECT_TRUE(refuses("index", {ints({2}), Tensors{longs({0}), longs({0})}}, "too many indices"));
}

TEST(Indexing, WritesOrAccumulates) {
  const Tensor x = ints({3});
  EXPECT_EQ(values("index_put", {x, Tensors{longs({0, 0})}, longs({10, 20})}), "[20, 2, 3]");
  EXPECT_EQ(values("index_put", {x, Tensors{longs({0, 0})}, longs({10, 20}), true}), "[31, 2, 3]");
  EXPECT_EQ(values("index_put", {x, Tensors{mask({1, 0, 1})}, longs({10, 20})}), "[10, 2, 20]");
  EXPECT_EQ(values("index_add", {x, 0, longs({2, 2}), longs({1, 2})}, {{"alpha", -2}}), "[1, 2, -3]");
  EXPECT_EQ(values("index_fill", {x, 0, longs({-1}), 0}), "[1, 2, 0]");
  EXPECT_TRUE(refuses("index_put", {x, Tensors{mask({1, 0, 1})}, x}, "does not broadcast to [2]"));
}

TEST(GatherScatter, TakeAnIndexSmallerThanTheInput) {
  const Tensor x = ints({3, 2});
  EXPECT_EQ(values("gather", {x, 1, matrix({2, 1}, {1, 0})}), "[[2], [3]]");
  EXPECT_EQ(values("scatter", {x, 0, matrix({1, 1}, {2}), matrix({1, 2}, {8, 9})}), "[[1, 2], [3, 4], [8, 6]]");
  EXPECT_TRUE(refuses("gather", {x, 1, matrix({4, 1}, {0, 0, 0, 0})}, "does not fit within self"));
  EXPECT_TRUE(refuses("scatter_add", {x, 0, matrix({1, 1}, {3}), x}, "index 3 is out of range"));
}

TEST(GatherScatter, Reduce) {
  const auto reduced = [](const char* name, bool include_self) {
    return values("scatter_reduce", {longs({2, 5}), 0, longs({0, 0}), longs({-3, -4}), name},
                  {{"include_self", include_self}});
  };
  EXPECT_EQ(reduced("sum", true), "[-5, 5]");
  EXPECT_EQ(reduced("prod", false), "[12, 5]");
  EXPECT_EQ(reduced("mean", true), "[-2, 5]");
  EXPECT_EQ(reduced("mean", false), "[-4, 5]");
  EXPECT_EQ(reduced("amax", false), "[-3, 5]");
  EXPECT_EQ(reduced("amin", true), "[-4, 5]");
  EXPECT_TRUE(refuses("scatter_reduce", {ints({1}), 0, longs({0}), ints({1}), "median"}, "reduce is 'median'"));
}

TEST(Inspections, AnswerAboutValues) {
  const Tensor nan = Tensor::of({1}, {NAN});
  EXPECT_TRUE(run("equal", {ints({2}), counting({2})}).at(0).to_bool());
  EXPECT_FALSE(run("equal", {ints({2}), ints({2, 1})}).at(0).to_bool());
  EXPECT_FALSE(run("equal", {nan, nan}).at(0).to_bool());
  EXPECT_EQ(values("nonzero", {matrix({2, 2}, {0, 7, 7, 0})}), "[[0, 1], [1, 0]]");
  EXPECT_EQ(values("bucketize", {Tensor::of({3}, {0, 2, NAN}), counting({3})}), "[0, 1, 3]");
  EXPECT_EQ(values("bucketize", {longs({2}), counting({3})}, {{"right", true}}), "[2]");
  EXPECT_TRUE(refuses("_local_scalar_dense", {ints({0})}, "holds no number"));
}

}  // namespace
}  // namespace shardsim::testing
