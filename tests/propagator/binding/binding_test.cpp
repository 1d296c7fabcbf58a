#include <gtest/gtest.h>

#include "ops/builtin.hpp"
#include "propagator/evaluate.hpp"
#include "propagator/plain_tracer.hpp"

namespace shardsim {
namespace {

const Value kA = TensorRef{0};
const Value kB = TensorRef{1};

std::string error_of(const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

#define EXPECT_ERROR(statement, cause)                            \
  do {                                                            \
    const std::string message = error_of([&] { statement; });     \
    EXPECT_NE(message.find(cause), std::string::npos) << message; \
  } while (false)

std::string chosen(std::string_view name, const Values& positional, const Keywords& keywords = {}) {
  return builtin_ops().bind(name, positional, keywords).op->name;
}

TEST(Schema, ReadsTypesMarksAndDefaults) {
  const Schema schema = parse_schema(
      "my::f.two(Tensor(a!) self, Tensor?[] indices, int[2] pad=1, SymInt[]? size=None, *, float eps=1e-05, "
      "str mode=\"none\", MemoryFormat format=0, Tensor(b!)[] out) -> (Tensor(a!) values, Tensor[])");
  EXPECT_EQ(schema.qualified_name(), "my.f.two");
  const std::vector<Parameter>& arguments = schema.arguments;
  ASSERT_EQ(arguments.size(), 8U);
  EXPECT_TRUE(arguments[0].written && arguments[0].alias == "a" && !arguments[0].keyword_only);
  EXPECT_TRUE(arguments[1].list && arguments[1].optional_items && !arguments[1].optional);
  EXPECT_EQ(*arguments[2].default_value, Value(Shape{1, 1}));
  EXPECT_TRUE(arguments[3].optional && arguments[3].default_value->is_none());
  EXPECT_EQ(*arguments[4].default_value, Value(1e-5));
  EXPECT_EQ(*arguments[5].default_value, Value("none"));
  EXPECT_EQ(*arguments[6].default_value, Value(Constant::contiguous_format));
  EXPECT_TRUE(arguments[7].keyword_only && arguments[7].written && arguments[7].list);
  EXPECT_EQ(schema.results[0].name, "values");
  EXPECT_TRUE(schema.results[1].list);
}

TEST(Schema, NamesTheColumnAndTheCause) {
  EXPECT_ERROR(parse_schema("f(Tensr x) -> Tensor"), "column 3: unknown type 'Tensr'; did you mean 'Tensor'?");
  EXPECT_ERROR(parse_schema("f(Tensor x)"), "expected '->'");
  EXPECT_ERROR(parse_schema("f(Tensor x, int x) -> ()"), "two arguments 'x'");
  EXPECT_ERROR(parse_schema("f(int n=0.5) -> ()"), "not of its type");
  EXPECT_ERROR(parse_schema("f(int[99999999999] n=1) -> ()"), "a length is at most");
  EXPECT_ERROR(parse_schema("f(str s=\"open) -> ()"), "does not end");
}

TEST(Schema, EveryTruncationIsRejected) {
  const std::string text = "my::f.o(Tensor(a -> *) x, int[1]? d=[0, -1], *, str s='a') -> (Tensor(a)[], bool)";
  for (size_t length = 0; length < text.size(); ++length) {
    EXPECT_THROW(parse_schema(text.substr(0, length)), InvalidInput) << length;
  }
}

TEST(Binding, TheClosestOverloadWins) {
  EXPECT_EQ(chosen("add", {kA, 1}), "aten.add.Scalar");
  EXPECT_EQ(chosen("add", {kA, kB}, {{"alpha", 2}}), "aten.add.Tensor");
  EXPECT_EQ(chosen("add", {kA, kB}, {{"out", kB}}), "aten.add.out");
  EXPECT_EQ(chosen("torch.ops.aten.add.Tensor", {kA, 1}), "aten.add.Tensor");
  EXPECT_EQ(chosen("aten::max", {kA, 1}), "aten.max.dim");
  EXPECT_EQ(chosen("max", {kA, kB}), "aten.max.other");
  EXPECT_EQ(chosen("sum", {kA}), "aten.sum.default");
  EXPECT_EQ(chosen("mean", {kA, Shape{0}}), "aten.mean.dim");
  EXPECT_EQ(chosen("std", {kA, false}), "aten.std.default");
  EXPECT_NE(chosen("std", {kA, 1}), "aten.std.default");
  EXPECT_EQ(builtin_ops().bind("sum", {kA, 1}).arguments, (Values{kA, Shape{1}, false, Value()}));
}

TEST(Binding, MisfitsAreExplained) {
  EXPECT_ERROR(chosen("mm.default", {kA}), "aten.mm.default: argument 'mat2' is missing");
  EXPECT_ERROR(chosen("mm.default", {kA, 2}), "'mat2' must be Tensor, not 2");
  EXPECT_ERROR(chosen("mm.default", {kA, kB}, {{"self", kA}}), "'self' is given twice");
  EXPECT_ERROR(chosen("add.Tensor", {kA, kB, 2}), "at most 2 positional");
  EXPECT_ERROR(chosen("add.Tensor", {kA, kB}, {{"alpah", 2}}), "did you mean 'alpha'");
  EXPECT_ERROR(chosen("zeros", {Shape{2}}, {{"device", "cuda"}}), "only \"cpu\"");
  EXPECT_ERROR(chosen("sum", {kA, 0.5}), "no overload of sum fits");
  EXPECT_ERROR(chosen("rellu", {kA}), "did you mean 'relu'");
}

TEST(Call, PromotesAsATenDoes) {
  const auto sum_of = [](const Tensor& a, const Value& other, const Tensor& b = {}) {
    const Call call(*builtin_ops().find("add.Tensor"), {kA, other, 1}, b.defined() ? Tensors{a, b} : Tensors{a});
    return result_type(call, {"self", "other"});
  };
  const Tensor bytes = Tensor::meta({2}, DType::int8);
  EXPECT_EQ(sum_of(bytes, 1000), DType::int8);
  EXPECT_EQ(sum_of(bytes, 0.5), DType::float32);
  EXPECT_EQ(sum_of(bytes, kB, Tensor::meta({}, DType::int64)), DType::int8);
  EXPECT_EQ(sum_of(bytes, kB, Tensor::meta({}, DType::float64)), DType::float64);
  EXPECT_EQ(sum_of(Tensor::meta({2}, DType::boolean), 1), DType::int64);
  EXPECT_EQ(sum_of(Tensor::meta({2}, DType::float16), kB, Tensor::meta({}, DType::float64)), DType::float16);
}

TEST(Call, PrintsAsAProgramSpellsIt) {
  const Binding binding = builtin_ops().bind("topk", {kA, 2, -1, false});
  const Call call(*binding.op, binding.arguments, {Tensor::meta({4}, DType::float32)});
  EXPECT_EQ(to_string(call, {"x"}), "aten.topk.default(x, 2, largest=False)");
  EXPECT_EQ(to_string(call), "aten.topk.default(float32[4], 2, largest=False)");
}

TEST(PlainTracer, WritesPassBetweenViewsAndTheirBase) {
  PlainTracer tracer(builtin_ops(), PlainTracer::Mode::values);
  const Tensor given = Tensor::of({2, 2}, {1, 2, 3, 4});
  const Value base = tracer.add(given);
  const Value turned = tracer.call("t", {base});
  const Value column = tracer.call("select", {turned, 0, 1});
  const Value copy = tracer.call("contiguous", {turned});
  EXPECT_EQ(tracer.call("mul_", {column, 10}), column);
  EXPECT_EQ(tracer.value(base.tensor()).to_doubles(), (std::vector<double>{1, 20, 3, 40}));
  tracer.call("add_", {base, 1});
  EXPECT_EQ(tracer.value(turned.tensor()).to_doubles(), (std::vector<double>{2, 4, 21, 41}));
  EXPECT_EQ(tracer.value(copy.tensor()).to_doubles(), (std::vector<double>{1, 3, 2, 4}));
  EXPECT_EQ(given.to_doubles(), (std::vector<double>{1, 2, 3, 4}));
  EXPECT_ERROR(tracer.call("add_", {tracer.call("expand", {column, Shape{3, 2}}), 1}), "share one place");
  EXPECT_ERROR(tracer.call("add_", {column, base}), "cannot be written to a tensor of shape [2]");
}

TEST(Evaluate, FollowsDecompositionsAndStopsCycles) {
  Registry registry(&builtin_ops());
  registry.define("my::by_first(Tensor x) -> Tensor").decomposition([](const TracedCall& call) {
    return std::vector{call.input("x") * call.input("x").call("select", {0, 0}).item()};
  });
  registry.define("my::loop(Tensor x) -> Tensor").decomposition([](const TracedCall& call) {
    return std::vector{call.input("x").call("my.loop")};
  });
  const Call call(*registry.find("my.by_first"), {kA}, {Tensor::of({2}, {3, 4})});
  EXPECT_EQ(evaluate(registry, call)[0].to_doubles(), (std::vector<double>{9, 12}));
  EXPECT_THROW(infer_outputs(registry, call), DataDependent);
  EXPECT_ERROR(evaluate(registry, Call(*registry.find("my.loop"), {kA}, call.tensors())), "is there a cycle?");
}

TEST(Evaluate, CastsToTheWrittenTensor) {
  const Op& op = *builtin_ops().find("add_.Tensor");
  const Tensor wide = Tensor::of({1}, {200}, DType::int64);
  const Tensor sum = evaluate(builtin_ops(), Call(op, {kA, kB, 1}, {Tensor::of({1}, {100}, DType::int8), wide}))[0];
  EXPECT_TRUE(identical(sum, Tensor::of({1}, {44}, DType::int8)));
  EXPECT_EQ(error_of([&] {
              infer_outputs(builtin_ops(), Call(op, {kA, kB, 1}, {wide, Tensor::of({1}, {1})}));
            }),
            "aten.add_.Tensor: a result of float32 cannot be written to a tensor of int64");
}

}  // namespace
}  // namespace shardsim
