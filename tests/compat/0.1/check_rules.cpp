// Verdicts and counterexamples as data.

#include <cstdio>

#include "ops/builtin.hpp"
#include "sim/checker/check.hpp"

using namespace shardsim;

int main() {
  const Registry& registry = builtin_ops();
  const Binding relu = registry.bind("relu", {TensorRef{0}});
  const Example example{Call(*relu.op, relu.arguments, {Tensor::meta({4, 3}, DType::float32)})};
  const std::vector<RuleReport> reports =
      check_rules(registry, {example}, {parse_rule("S(0) -> S(0)"), parse_rule("P(sum) -> P(sum)")},
                  {.seed = 3, .meshes = {Mesh::of({2})}, .trials = 50});
  if (reports[0].verdict != Verdict::holds || reports[0].trials == 0) return 1;
  if (reports[1].verdict != Verdict::refuted || reports[1].counterexample->kind != FailureKind::wrong_result) return 1;
  std::puts(to_string(*reports[1].counterexample).c_str());
  return reports[1].counterexample->inputs[0].pieces.size() == 2 ? 0 : 1;
}
