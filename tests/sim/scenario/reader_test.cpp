#include "sim/scenario/reader.hpp"

#include <cmath>

#include "ops/builtin.hpp"
#include "propagator/evaluate.hpp"
#include "sim/checker/rule_file.hpp"
#include "sim/scenario/text.hpp"
#include "sim/scenario/writer.hpp"
#include "tests/text_assertions.hpp"

namespace shardsim {
namespace {

Scenario read(const std::string& text, const ReadOptions& options = {}) {
  return parse_scenario(text, builtin_ops(), options);
}

TensorInput read_tensor(const std::string& mesh, const std::string& tensor) {
  return read(fmt::format("mesh: {}\ntensors:\n  x: {}\nprogram: neg(x)", mesh, tensor)).tensors.at(0);
}

constexpr const char* kEverything = R"yaml(name: "a <name>: with 'quotes'"
description: Every key.
mesh: {dp: {size: 2, latency: 5e-6, bandwidth: 25e9}, tp: 2}
ops:
  - schema: "my::both(Tensor a, float scale=2) -> (Tensor, Tensor)"
    body: |
      a = mul(a, scale)
      return a, neg(a)
    rules: ["S(0) -> S(0), S(0) if even"]
rules:
  relu: ["P(sum) -> P(sum)"]
tensors:
  a: {shape: [2, 2], placements: [_S(0, 2), R], values: [[0.1, -0.0], [nan, -inf]]}
  b: {shape: [3], dtype: int64, mesh: [tp], placements: [S(-1)], locals: [[9007199254740993, 2], [3]]}
  c: {shape: [], dtype: bf16, range: [-0.5, 2]}
program: |
  # A comment.
  p, q = my.both(a)  # model.py:12
  if rank < 2: r = relu(p)
  else: r = neg(p)

  s = neg(r)
faults: [{kind: stall, rank: 3, line: 6}]
expect:
  tensors:
    s: {shape: [2, 2], dtype: float32, placements: [R, S(-1)], values: [1.0, 2, 3, 4], locals: [[1], [2], [], [true]]}
  max_traffic: 1e3
  failure: {kind: hang, line: 6, ranks: [3, 1]}
)yaml";

void expect_everything(const Scenario& scenario) {
  EXPECT_EQ(scenario.name, "a <name>: with 'quotes'");
  EXPECT_EQ(scenario.mesh.axes()[0].latency, 5e-6);
  EXPECT_EQ(scenario.mesh.axes()[0].bandwidth, 25e9);
  EXPECT_EQ(to_string(scenario.tensors[0].spec), "float32[2, 2] [_S(0, 2), R]");
  EXPECT_TRUE(identical(scenario.tensors[0].domain.values, Tensor::of({2, 2}, {0.1, -0.0, NAN, -INFINITY})));
  EXPECT_EQ(scenario.tensors[1].spec.mesh, scenario.mesh.sub_mesh({"tp"}));
  EXPECT_EQ(scenario.tensors[1].locals.at(2).to_integers(), (Shape{9007199254740993, 2}));
  EXPECT_EQ(scenario.tensors[1].locals.at(3).to_integers(), Shape{3});
  EXPECT_EQ(scenario.tensors[2].domain.range->low, -0.5);
  EXPECT_EQ(scenario.program.at(0).text, "p, q = my.both(a)  # model.py:12");
  EXPECT_EQ(scenario.program.at(1).otherwise->text, "r = neg(p)");
  EXPECT_EQ(scenario.program.at(2).number, 6);
  EXPECT_EQ(scenario.faults.at(0).kind, Fault::Kind::stall);
  EXPECT_EQ(scenario.expect.tensors.at(0).values.dtype(), DType::float64);
  EXPECT_EQ(scenario.expect.tensors.at(0).locals->at(3).to_integers(), Shape{1});
  EXPECT_EQ(scenario.expect.max_traffic, 1000);
  EXPECT_EQ(scenario.expect.failure->ranks, (std::vector<int>{1, 3}));
  EXPECT_TRUE(scenario.own_registry->find("my.both.default")->given_rules->at(0).even);
  EXPECT_EQ(to_string(scenario.own_registry->find("aten.relu.default")->given_rules->at(0)), "P(sum) -> P(sum)");
}

TEST(Reader, ReadsEveryKey) {
  const Scenario scenario = read(kEverything);
  expect_everything(scenario);
  EXPECT_EQ(scenario.program.at(2).file_line, 22);
  EXPECT_FALSE(builtin_ops().find("aten.relu.default")->given_rules);
}

TEST(Reader, ReadsJsonAsItReadsYaml) { expect_everything(read(to_json(parse_yaml(kEverything)))); }

TEST(Writer, WritesWhatReadsBackTheSame) {
  const std::string written = to_yaml(read(kEverything));
  expect_everything(read(written));
  EXPECT_EQ(to_yaml(read(written)), written);
}

TEST(Writer, KeepsEveryBitOfAFloat) {
  Random random(1);
  for (const DType dtype : {DType::float16, DType::bfloat16, DType::float32, DType::float64}) {
    std::vector<double> values = {highest_value(dtype), lowest_value(dtype), 5e-324, 1e-45, 6e-8};
    while (values.size() < 200)
      values.push_back(std::ldexp(random.real(-1, 1), static_cast<int>(random.integer(-140, 140))));
    Scenario scenario =
        read(fmt::format("mesh: 1\ntensors: {{x: {{shape: [200], dtype: {}}}}}\nprogram: neg(x)", to_string(dtype)));
    scenario.tensors[0].domain.values = Tensor::of({200}, values, dtype);
    EXPECT_TRUE(identical(read(to_yaml(scenario)).tensors[0].domain.values, scenario.tensors[0].domain.values));
  }
}

TEST(Reader, AnOwnOpComputesItsBody) {
  const Scenario scenario = read(kEverything);
  const Registry& registry = *scenario.own_registry;
  const Binding binding = registry.bind("my.both", {TensorRef{0}});
  const Tensors outputs = evaluate(registry, Call(*binding.op, binding.arguments, {Tensor::of({2}, {1, -3})}));
  ASSERT_EQ(outputs.size(), 2U);
  EXPECT_EQ(outputs[0].to_doubles(), (std::vector<double>{2, -6}));
  EXPECT_EQ(outputs[1].to_doubles(), (std::vector<double>{-2, 6}));
}

TEST(Reader, AnOwnOpMayReplaceABuiltInOneButNotAnotherOwn) {
  const std::string start = "mesh: 2\nprogram: relu(arange(2))\nops:\n";
  const std::string op = "  - {schema: 'aten::relu(Tensor self) -> Tensor', body: return neg(self)}\n";
  EXPECT_EQ(read(start + op).own_registry->find("aten.relu.default")->origin, Origin::decomposition);
  EXPECT_TRUE(rejected_at(5, "defined already", [&] { read(start + op + op); }));
}

TEST(Reader, TakesInputAsPeopleTypeIt) {
  for (const char* mesh : {"[2, 4]", "2x4", "2 X 4", "(2, 4)", "2×4", "{a: 2, b: '4'}"}) {
    EXPECT_EQ(to_string(read_tensor(mesh, "{shape: 3}").spec.mesh), "2x4") << mesh;
  }
  for (const char* tensor : {
           "{shape: [4, 2], dtype: long, placements: [s( 0 ), r]}",
           "{shape: 4x2, dtype: ' torch.Int64', placements: S(0)R}",
           "\n    shape: torch.Size([4, 2])\n    dtype: int64\n    placements: (Shard(dim=0), Replicate())",
           "{shape: (4, 2), dtype: int64, placements: (Shard(dim=0), Replicate())}",
           "{shape: torch.Size([4, 2]), placements: (S(0),R,), dtype: int64}",
       }) {
    EXPECT_EQ(to_string(read_tensor("2x2", tensor).spec), "int64[4, 2] [S(0), R]") << tensor;
  }
  EXPECT_EQ(to_string(read_tensor("2", "{shape: (4,), placements: (Shard(dim=0),)}").spec), "float32[4] [S(0)]");
}

TEST(Reader, TakesAnIfLineThatYamlReadsAsAMap) {
  const Scenario scenario =
      read("mesh: 2\nprogram:\n  - x = arange(3)\n  - if rank == 1: y = neg(x)\n  - else: y = relu(x)\n");
  EXPECT_EQ(scenario.program.at(1).text, "if rank == 1: y = neg(x)\nelse: y = relu(x)");
  EXPECT_EQ(scenario.program.at(1).file_line, 4);
}

TEST(Reader, AllocatesNothingByShape) {
  const TensorInput tensor = read_tensor("128x128", "{shape: [16777216, 128256, 1024], placements: [S(0), S(1)]}");
  EXPECT_TRUE(tensor.spec.meta.is_meta());
  EXPECT_FALSE(tensor.domain.values.defined());
}

TEST(Reader, ResizesTheMesh) {
  const std::string text = "mesh: {dp: 2, tp: 2}\nprogram: arange(3)";
  EXPECT_EQ(read(text, {{4, 3}}).mesh, Mesh({{"dp", 4}, {"tp", 3}}));
  EXPECT_TRUE(rejected_at(1, "another number of axes", [&] { read(text, {{4}}); }));
}

TEST(Reader, RejectsABadTensorAtItsLine) {
  const std::pair<const char*, const char*> cases[] = {
      {"{shap: [2]}", "unknown key 'shap' in tensor 'x'; did you mean 'shape'?"},
      {"{dtype: int8}", "needs 'shape'"},
      {"[2, 2]", "must be a map"},
      {"{shape: [-1]}", "'shape'"},
      {"{shape: [1e9, 1e9]}", "'shape'"},
      {"{shape: [2], dtype: flaot32}", "did you mean 'float32'?"},
      {"{shape: [2], placements: [S(1)]}", "tensor 'x'"},
      {"{shape: [2], placements: [R, R]}", "tensor 'x'"},
      {"{shape: [2], mesh: [pp]}", "pp"},
      {"{shape: [2], values: [1]}", "needs 2 values, but 1 are given"},
      {"{shape: [2, 3], values: [[1, 2], [3, 4], [5, 6]]}", "not nested as"},
      {"{shape: [1], dtype: uint8, values: [256]}", "uint8 cannot hold 256"},
      {"{shape: [1], dtype: int32, values: [1.5]}", "int32 cannot hold 1.5"},
      {"{shape: [1], values: [1], range: [0, 1]}", "only one of"},
      {"{shape: [1], dtype: int8, range: [3, 3]}", "upper bound is excluded"},
      {"{shape: [1], dtype: int8, range: [0, 129]}", "does not fit int8"},
      {"{shape: [3], locals: [[1, 2, 3]]}", "the mesh has 2 ranks"},
      {"{shape: [3], placements: S(0), locals: [[1], [2, 3]]}", "'locals' of rank 0: shape [2] needs 2 values"},
  };
  for (const auto& bad : cases)
    EXPECT_TRUE(rejected_at(3, bad.second, [&] { read_tensor("2", bad.first); })) << bad.first;
}

TEST(Reader, RejectsABadMeshAtItsLine) {
  const std::pair<const char*, const char*> cases[] = {
      {"0", "at least one rank"},
      {"[]", "at least one axis"},
      {"2x", "sizes such as"},
      {"{dp:2}", "space after the colon"},
      {"4294967298", "limit of 1048576 ranks"},
      {"2048x2048", "1048576"},
      {"{dp: {size: 2, latency: -1}}", "not negative"},
  };
  for (const auto& bad : cases)
    EXPECT_TRUE(rejected_at(1, bad.second, [&] { read_tensor(bad.first, "{shape: []}"); })) << bad.first;
}

TEST(Reader, RejectsWhatRefersToNothing) {
  const std::string start = "mesh: 2\ntensors: {input: {shape: [2]}}\nprogram: |\n  output = neg(input)\n";
  const std::pair<const char*, const char*> cases[] = {
      {"  y = rellu(input)", "did you mean"},
      {"  y = neg(inptu)", "program line 2: unknown name 'inptu'; did you mean 'input'?"},
      {"  y = input.relu()", "write relu(input, ...)"},
      {"  y = torch.relu(input)", "no 'torch.'"},
      {"  y = neg(y)", "unknown name 'y'"},
      {"  y = sum(input, dtype=float32)", "did you mean 'torch.float32'?"},
      {"  y = redistribute(input, [R, R])", "do not fit the mesh"},
      {"expct: {}", "did you mean 'expect'?"},
      {"expect: {tensors: {outptu: {shape: [2]}}}", "did you mean 'output'?"},
      {"expect: {failure: {kind: wrong}}", "must be one of wrong-result"},
      {"expect: {max_traffic: 1KB}", "in bytes"},
      {"faults: [{kind: crash, rank: 2, line: 1}]", "no rank 2"},
      {"faults: [{kind: crash, rank: 1, line: 2}]", "no statement starts on program line 2"},
      {"rules: {add: ['R, R -> R']}", "ambiguous"},
      {"rules: {relu: ['R, R -> R']}", "places 2 inputs"},
      {"rules: {mm: [S(0), R -> S(0)]}", "in quotes"},
      {"ops: [{schema: 'my::f(Tensor a) -> Tensor'}]", "needs a 'body'"},
      {"ops: [{schema: 'my::f(Tensor a) -> Tensor', body: neg(a)}]", "must end in 'return'"},
      {"ops: [{schema: 'my::f(Tensor a) -> Tensor', body: return neg(input)}]", "unknown name 'input'"},
  };
  for (const auto& bad : cases) EXPECT_TRUE(rejected_at(5, bad.second, [&] { read(start + bad.first); })) << bad.first;
  EXPECT_TRUE(rejected_at(2, "nothing to verify", [] { read("mesh: 2\nprogram: '# later'"); }));
}

std::string keys(const Node& object) {
  std::vector<std::string> names;
  for (const Node::Entry& entry : object.find("properties")->entries("")) names.push_back(entry.key);
  return "its keys are " + joined(names, ", ") + ".";
}

/// The reader's messages list the keys or choices that it knows; the schema must list the same.
TEST(JsonSchema, ListsWhatTheReaderKnows) {
  const Node schema = parse_json(read_text_file(SHARDSIM_SOURCE_DIR "/docs/scenario.schema.json"));
  const Node& definitions = *schema.find("definitions");
  const auto choices = [&](const char* definition) {
    std::vector<std::string> names;
    const Node* choice = definitions.find(definition);
    if (const Node* spellings = choice->find("anyOf")) choice = spellings->items("").data();
    for (const Node& item : choice->find("enum")->items("")) names.push_back(item.text(""));
    return joined(names, ", ");
  };
  const std::string start = "mesh: 2\nprogram: x = arange(2)\n";
  const std::pair<std::string, std::string> cases[] = {
      {start + "zzzzzz: 1", keys(schema)},
      {"mesh: {dp: {zzzzzz: 1}}", keys(*definitions.find("axis"))},
      {start + "tensors: {x: {zzzzzz: 1}}", keys(*definitions.find("tensor"))},
      {start + "ops: [{zzzzzz: 1}]", keys(*definitions.find("op"))},
      {start + "faults: [{zzzzzz: 1}]", keys(*definitions.find("fault"))},
      {start + "expect: {zzzzzz: 1}", keys(*definitions.find("expect"))},
      {start + "expect: {tensors: {x: {zzzzzz: 1}}}", keys(*definitions.find("expectedTensor"))},
      {start + "expect: {failure: {zzzzzz: 1}}", keys(*definitions.find("failure"))},
      {start + "expect: {failure: {kind: zzzzzz}}", "one of " + choices("failureKind") + ", not"},
      {start + "faults: [{kind: zzzzzz}]", "one of " + choices("faultKind") + ", not"},
      {start + "tensors: {x: {shape: [], dtype: zzzzzz}}", "(there are " + choices("dtypeName") + ")"},
  };
  for (const auto& [text, listed] : cases) {
    Document document = split_records("s.yaml", text)[0].open(DocumentKind::scenario);
    EXPECT_FALSE(read_scenario(document, builtin_ops()));
    EXPECT_TRUE(holds(document.error + ".", listed));
  }
}

TEST(JsonSchema, ListsTheKeysOfARuleFile) {
  Document document = split_records("r.yaml", "zzzzzz: 1")[0].open(DocumentKind::rule_file);
  EXPECT_FALSE(document.interpret([](const Node& root) { read_rule_file(root, builtin_ops()); }));
  EXPECT_TRUE(
      holds(document.error + ".", keys(parse_json(read_text_file(SHARDSIM_SOURCE_DIR "/docs/rule-file.schema.json")))));
}

}  // namespace
}  // namespace shardsim
