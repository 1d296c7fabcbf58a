#include "sim/checker/rule_file.hpp"

#include <algorithm>

#include "sim/checker/samples.hpp"
#include "sim/checker/trial.hpp"
#include "sim/scenario/fields.hpp"

namespace shardsim {
namespace {

/// Names become refs to `tensors`.
Value operand_value(const Expression& expression, const std::vector<TensorInput>& tensors) {
  if (expression.kind == Expression::Kind::literal) return expression.literal;
  if (expression.kind == Expression::Kind::name) {
    const auto named = [&](const TensorInput& tensor) { return tensor.name == expression.name; };
    return TensorRef{static_cast<int>(std::find_if(tensors.begin(), tensors.end(), named) - tensors.begin())};
  }
  if (expression.kind != Expression::Kind::list)
    reject("calls cannot nest here; define the whole as an op under 'ops'");
  Values items;
  for (const Expression& item : expression.operands) items.push_back(operand_value(item, tensors));
  return Value::list(std::move(items));
}

Example example_of(const Expression& call, const std::vector<TensorInput>& tensors, const Registry& registry) {
  Values positional;
  Keywords keywords;
  for (const Expression& operand : call.operands) {
    if (positional.size() + call.keywords.size() < call.operands.size()) {
      positional.push_back(operand_value(operand, tensors));
    } else {
      keywords.emplace_back(call.keywords[keywords.size()], operand_value(operand, tensors));
    }
  }
  Binding binding = registry.bind(call.name, positional, keywords);
  Example example;
  Tensors metas;
  for (const TensorRef ref : assign_slots(binding.arguments)) {
    const TensorInput& tensor = tensors[static_cast<size_t>(ref.id)];
    metas.push_back(tensor.spec.meta);
    example.domains.push_back(tensor.domain);
    example.names.push_back(tensor.name);
  }
  example.call = Call(*binding.op, std::move(binding.arguments), std::move(metas));
  return runnable(registry, example);
}

Example read_call(const Node& node, const Node* tensors_node, const Mesh& mesh, const Registry& registry) {
  const std::vector<TensorInput> tensors =
      tensors_node ? read_tensors(*tensors_node, mesh) : std::vector<TensorInput>();
  std::vector<std::string> names;
  for (const TensorInput& tensor : tensors) {
    if (!tensor.locals.empty()) {
      reject_at(tensors_node->line(), "tensor '{}' has 'locals', but here the rules split it; give 'values'",
                tensor.name);
    }
    names.push_back(tensor.name);
  }
  const Program program = read_program(node);
  if (program.size() != 1 || program[0].condition || program[0].statement.value.kind != Expression::Kind::call) {
    reject_at(node.line(), "'call' must be one call of an op, such as mm(a, b)");
  }
  check_program(program, registry, names);
  Example example;
  at_line(node.line(), "", [&] { example = example_of(program[0].statement.value, tensors, registry); });
  return example;
}

const Op* read_op(const Node& node, const Registry& registry) {
  const std::string name = node.text("'op'");
  const Op* op = registry.find(name);
  at_line(node.line(), "", [&] {
    std::string names;
    for (const Op* overload : registry.overloads(name)) names += (names.empty() ? "" : ", ") + overload->name;
    if (op == nullptr) reject("'{}' has several overloads; name one of {}", name, names);
  });
  return op;
}

}  // namespace

std::vector<Example> RuleFile::examples(uint64_t seed, int count) const {
  return example ? std::vector{*example} : draw_examples(*registry, *op, seed, count);
}

RuleFile read_rule_file(const Node& root, const Registry& registry) {
  root.check_keys(
      {"name", "description", "mesh", "tensors", "call", "op", "ops", "rules", "unsound", "meta", "$schema"},
      "a rule file");
  RuleFile file;
  auto own = std::make_shared<Registry>(&registry);
  if (const Node* ops = root.find("ops")) file.own_ops = read_own_ops(*ops, *own);
  file.registry = own;
  if (const Node* mesh = root.find("mesh")) file.meshes = {read_mesh(*mesh)};

  const Node* call = root.find("call");
  const Node* op = root.find("op");
  const Node* tensors = root.find("tensors");
  if ((call == nullptr) == (op == nullptr)) reject_at(root.line(), "a rule file needs either 'call' or 'op'");
  if (op != nullptr && tensors != nullptr) {
    reject_at(tensors->line(), "'tensors' goes with 'call'; with 'op', the op's own samples are used");
  }
  if (call != nullptr) file.example = read_call(*call, tensors, file.meshes.empty() ? Mesh() : file.meshes[0], *own);
  file.op = call != nullptr ? &file.example->call.op() : read_op(*op, *own);
  if (const Node* rules = root.find("rules")) file.rules = read_rules(*rules);
  if (const Node* unsound = root.find("unsound")) file.unsound = read_rules(*unsound);
  return file;
}

std::vector<const Op*> select_ops(const Registry& registry, const std::vector<std::string>& names, bool variants) {
  std::vector<const Op*> selected;
  const auto select = [&selected](const Op* op) {
    if (std::count(selected.begin(), selected.end(), op) == 0) selected.push_back(op);
  };
  const std::vector<const Op*> all = variants ? registry.ops() : std::vector<const Op*>();
  for (const std::string& list : names) {
    for (size_t start = 0; start < list.size();) {
      const size_t end = std::min(list.find(',', start), list.size());
      const std::vector<const Op*> overloads = registry.overloads(list.substr(start, end - start));
      const bool has_base = std::any_of(overloads.begin(), overloads.end(), [](const Op* op) { return !op->base; });
      for (const Op* op : overloads) {
        if (variants || !has_base || op->base == nullptr) select(op);
        for (const Op* other : all) {
          if (other->base == op) select(other);
        }
      }
      start = end + 1;
    }
  }
  return selected;
}

}  // namespace shardsim
