// A call compiles however a function takes its parameters, and so `tests/compat` cannot see that change. A pointer to
// the function can.

#include <gtest/gtest.h>

#include <map>
#include <string>
#include <type_traits>

#include "propagator/call.hpp"
#include "sim/checker/trial.hpp"
#include "sim/runtime/split.hpp"
#include "sim/scenario/interpreter.hpp"
#include "tensor/tensor.hpp"

namespace shardsim {
namespace {

template <auto kFunction, class Type>
constexpr bool kHasType = std::is_same_v<decltype(kFunction), Type>;

static_assert(kHasType<&Tensor::full, Tensor (*)(Shape, const Scalar&, DType)>);
static_assert(kHasType<&Tensor::iota, Tensor (*)(Shape)>);
static_assert(kHasType<&Tensor::reshape, Tensor (Tensor::*)(Shape) const>);
static_assert(kHasType<&Tensor::as_strided, Tensor (Tensor::*)(Shape, Shape, int64_t) const>);
static_assert(kHasType<&Call::integer, int64_t (Call::*)(Arg) const>);
static_assert(kHasType<&Call::tensor, Tensor (Call::*)(Arg) const>);
static_assert(kHasType<&Interpreter::execute, void (Interpreter::*)(const Statement&)>);
static_assert(kHasType<&pending_contribution, Tensor (*)(const Tensor&, const TensorSpec&, uint64_t, int)>);
static_assert(kHasType<&search, SearchResult (*)(const Registry&, const Case&, uint64_t, int)>);

TEST(ReleasedTypes, FactoriesFitATableOfPointers) {
  const std::map<std::string, Tensor (*)(Shape, DType)> factories = {
      {"meta", Tensor::meta}, {"empty", Tensor::empty}, {"zeros", Tensor::zeros}};
  for (const auto& [name, make] : factories) {
    const Tensor made = make({2, 3}, DType::int32);
    EXPECT_EQ(made.shape(), (Shape{2, 3})) << name;
    EXPECT_EQ(made.is_meta(), name == "meta");
  }
  Tensor (*const strided)(Shape, Shape, DType) = Tensor::meta;
  EXPECT_EQ(strided({2, 3}, {1, 2}, DType::int32).strides(), (Shape{1, 2}));
}

}  // namespace
}  // namespace shardsim
