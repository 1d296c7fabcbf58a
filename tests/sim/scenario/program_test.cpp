#include "sim/scenario/program.hpp"

#include <algorithm>

#include "sim/scenario/interpreter.hpp"
#include "sim/scenario/text.hpp"
#include "tests/text_assertions.hpp"

namespace shardsim {
namespace {

using Names = std::vector<std::string>;

std::string spelled(const Expression& expression) {
  if (expression.kind == Expression::Kind::literal) return to_string(expression.literal);
  if (expression.kind == Expression::Kind::name) return expression.name;
  Names operands;
  for (const Expression& operand : expression.operands) operands.push_back(spelled(operand));
  for (size_t i = 0; i < expression.keywords.size(); ++i) {
    operands[operands.size() - expression.keywords.size() + i].insert(0, expression.keywords[i] + "=");
  }
  if (expression.kind == Expression::Kind::list) return "[" + joined(operands, ", ") + "]";
  if (expression.kind == Expression::Kind::redistribute) operands.push_back(to_string(expression.placements));
  return expression.name + "(" + joined(operands, ", ") + ")";
}

std::string reparsed(const std::string& line) { return spelled(parse_program({line}).at(0).statement.value); }

TEST(Program, ReadsCallsAndLiterals) {
  const std::string call =
      R"(aten.f.g(a, h(b, -1), [None, True, 2.0], -inf, "#", dtype=torch.float32, m=torch.strided))";
  EXPECT_EQ(reparsed("y = " + call), call);
  EXPECT_EQ(reparsed("f(-9223372036854775808, 1e3, .5, - 2, 1_000)"), "f(-9223372036854775808, 1000.0, 0.5, -2, 1000)");
}

TEST(Program, ReadsWhatPythonPrints) {
  EXPECT_EQ(reparsed("f((2, 3), (4,), (5), (), torch.Size([4, 2]), float('-inf'), device(type='cpu'), torch.long,);"),
            R"(f([2, 3], [4], 5, [], [4, 2], -inf, "cpu", torch.int64))");
  for (const char* placements :
       {"[S(0), P(max)]", "(Shard(dim=0), Partial(\"max\")),", "placements=['S(0)', 'P(max)']"}) {
    EXPECT_EQ(reparsed(fmt::format("y = redistribute(x, {})", placements)), "redistribute(x, [S(0), P(max)])");
  }
}

TEST(Program, ReadsTargets) {
  const Program program = parse_program({"f(a=1)", "a = f()", "a, = f()", "(a, b) = f()"});
  EXPECT_EQ(program[0].statement.targets, Names{});
  EXPECT_FALSE(program[1].statement.unpacks);
  EXPECT_TRUE(program[2].statement.unpacks);
  EXPECT_EQ(program[3].statement.targets, (Names{"a", "b"}));
}

TEST(Program, CountsCommentsAndJoinsElseToItsIf) {
  const Program program = parse_program(
      {"# start", "", "y = f(x)  # model.py:12", "if rank <= 1: a = f(y)", "else: a = g(y)", "if rank != 2: f(a)"});
  ASSERT_EQ(program.size(), 3U);
  EXPECT_EQ(program[0].number, 3);
  EXPECT_EQ(program[0].text, "y = f(x)  # model.py:12");
  EXPECT_EQ(program[0].statement.text, "y = f(x)");
  EXPECT_EQ(program[1].statement_for(1)->text, "a = f(y)");
  EXPECT_EQ(program[1].statement_for(2)->text, "a = g(y)");
  EXPECT_EQ(program[2].number, 6);
  EXPECT_EQ(program[2].statement_for(2), nullptr);
  EXPECT_NE(program[2].statement_for(3), nullptr);
}

TEST(Program, NamesTheLineColumnAndCause) {
  const std::pair<std::string, const char*> cases[] = {
      {"y = f(x", "program line 2, column 8: expected ',' or ')', but the line ends"},
      {"y = a + b", "write operators as calls"},
      {"y = f(x)[0]", "use select or slice"},
      {"y = f(a=1, b)", "positional argument follows"},
      {"y = f('abc)", "not closed"},
      {"y = f(9223372036854775808)", "at most 64 bits"},
      {"y = f(torch.flaot32)", "did you mean 'torch.float32'"},
      {"None = f()", "cannot assign"},
      {"y", "neither calls"},
      {"else: f()", "must follow"},
      {"if x == 1: f()", "expected 'rank'"},
      {"if rank == 1:", "on the same line"},
      {"return x", "body of an op"},
      {"y = redistribute(x)", "placements"},
      {"y = " + std::string(100000, '['), "limit of 100 levels"},
  };
  for (const auto& bad : cases) {
    EXPECT_TRUE(rejected_at(21, bad.second, [&] { parse_program({"f()", bad.first}, Returns::no, {20, 21}); }));
  }
}

/// Hands out numbered tensors, and notes which are released.
class CountingTracer final : public Tracer {
 public:
  CountingTracer() {
    registry_.define("aten::fresh(Tensor? a=None, *, Tensor? b=None) -> Tensor");
    registry_.define("aten::write_(Tensor(a!) a) -> Tensor(a!)");
    registry_.define("aten::pair(Tensor a) -> (Tensor, Tensor)");
  }

  const Registry& registry() const override { return registry_; }
  Value invoke(Binding binding) override {
    if (binding.op->schema.name == "write_") return binding.arguments[0];
    if (binding.op->schema.name == "fresh") return fresh();
    return Value::list({fresh(), fresh()});
  }
  TensorRef redistribute(TensorRef /*tensor*/, const Placements& /*placements*/) override { return fresh(); }
  Tensor meta(TensorRef /*tensor*/) const override { return {}; }
  void release(TensorRef tensor) override { released_.push_back(tensor.id); }

  std::vector<int> take_released() {
    std::sort(released_.begin(), released_.end());
    return std::exchange(released_, {});
  }

 private:
  TensorRef fresh() { return {next_++}; }

  Registry registry_;
  int next_ = 0;
  std::vector<int> released_;
};

TEST(Interpreter, ReleasesATensorOnceWhenNoNameHoldsIt) {
  CountingTracer tracer;
  Interpreter interpreter(tracer);
  const auto released_by = [&](const std::string& line) {
    interpreter.execute(parse_program({line})[0].statement);
    return tracer.take_released();
  };
  using Ids = std::vector<int>;
  EXPECT_EQ(released_by("x = fresh(fresh(), b=fresh())"), (Ids{0, 1}));
  EXPECT_EQ(released_by("y = write_(x)"), Ids{});
  EXPECT_EQ(released_by("x = redistribute(x, [R])"), Ids{});
  EXPECT_EQ(released_by("x, y = [y, x]"), Ids{});
  EXPECT_EQ(interpreter.find("x")->tensor().id, 2);
  EXPECT_EQ(released_by("_, _ = pair(x)"), Ids{4});
  EXPECT_EQ(released_by("pair(x)"), (Ids{6, 7}));
  interpreter.forget("x");
  EXPECT_EQ(tracer.take_released(), Ids{2});

  EXPECT_THROW(released_by("fresh(x)"), Refusal);
  EXPECT_THROW(released_by("a, b, c = pair(y)"), Refusal);
  EXPECT_THROW(released_by("a, = fresh()"), Refusal);
}

TEST(Interpreter, ForgetsANameAfterTheLastLineThatReadsIt) {
  const Program program =
      parse_program({"a = f(x)", "b = f(a)", "a = f(b)", "if rank == 0: a = f(k)", "a = f(a)", "c = f(a)"});
  EXPECT_EQ(last_uses(program, {"c"}), (std::vector<Names>{{"x"}, {"a"}, {"b"}, {"k"}, {}, {"a"}}));
}

}  // namespace
}  // namespace shardsim
