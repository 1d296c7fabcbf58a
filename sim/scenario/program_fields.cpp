// The fields that hold programs: `program`, `ops`, and the `rules` that go with them.

#include <algorithm>
#include <unordered_set>

#include "sim/scenario/call_count.hpp"
#include "sim/scenario/fields.hpp"
#include "sim/scenario/interpreter.hpp"
#include "sim/scenario/text.hpp"
#include "tensor/suggest.hpp"

namespace shardsim {
namespace {

/// YAML reads the list item `if rank == 1: y = f(x)` as a map of one entry.
std::string text_of_lines(const Node& node) {
  if (node.is_null()) return "";
  if (!node.is_map() || node.entries("").size() != 1) return node.text("a program line");
  const Node::Entry& entry = node.entries("")[0];
  return entry.key + ": " + text_of_lines(entry.value);
}

/// A list under a key, such as `- for i in range(2):`, is that line's block.
void add_lines(const Node& node, const std::string& indent, ProgramText& program) {
  for (const Node& item : one_or_many(node)) {
    const bool has_block = item.is_map() && item.entries("").size() == 1 && item.entries("")[0].value.is_list();
    const std::string text =
        has_block ? item.entries("")[0].key + ":" : text_of_lines(item) + (item.is_block() ? "" : "\n");
    int file_line = item.line();
    for (const std::string_view line : split_lines(text)) {
      program.lines.push_back(indent + std::string(line));
      program.file_lines.push_back(item.is_block() ? ++file_line : file_line);
    }
    if (has_block) add_lines(item.entries("")[0].value, indent + "    ", program);
  }
}

std::vector<std::string> sorted(const std::unordered_set<std::string>& names) {
  std::vector<std::string> list(names.begin(), names.end());
  std::sort(list.begin(), list.end());
  return list;
}

void check_expression(const Expression& expression, const Registry& registry,
                      const std::unordered_set<std::string>& bound) {
  if (expression.kind == Expression::Kind::call) check_op_name(expression.name, registry, bound);
  if (expression.kind == Expression::Kind::name) check_name(expression.name, bound);
  for (const Expression& operand : expression.operands) check_expression(operand, registry, bound);
}

void add_outputs(const Value& value, Tracer& tracer, std::vector<Traced>& outputs) {
  if (value.is_list()) {
    for (const Value& item : value.items()) add_outputs(item, tracer, outputs);
  } else if (value.is_none()) {
    outputs.emplace_back();
  } else {
    if (!value.is_tensor()) refuse("the body returns {}, which is not a tensor", to_string(value));
    outputs.emplace_back(tracer, value.tensor());
  }
}

bool has_list(const std::vector<Parameter>& parameters) {
  return std::any_of(parameters.begin(), parameters.end(), [](const Parameter& parameter) {
    return parameter.list && parameter.type == Parameter::Type::tensor;
  });
}

std::vector<Traced> run_body(const Program& body, const Schema& schema, const TracedCall& call) {
  Interpreter interpreter(call.tracer(), Interpreter::Releases::no);
  const auto arguments = static_cast<int>(schema.arguments.size());
  for (int position = 0; position < arguments; ++position)
    interpreter.bind(schema.arguments[position].name, call.forward(position));
  for (const Line& line : body) interpreter.execute(line.statement);

  std::vector<Traced> outputs;
  if (!schema.results.empty()) add_outputs(*interpreter.find(kReturned), call.tracer(), outputs);
  if (!has_list(schema.results) && outputs.size() != schema.results.size()) {
    refuse("the body returns {} results, but the schema has {}", outputs.size(), schema.results.size());
  }
  for (int position = 0; position < arguments; ++position) {
    const Parameter& argument = schema.arguments[position];
    const bool returned = std::any_of(schema.results.begin(), schema.results.end(),
                                      [&](const Parameter& result) { return result.alias == argument.alias; });
    if (argument.written && !returned && call.has(position))
      add_outputs(call.forward(position), call.tracer(), outputs);
  }
  return outputs;
}

bool returns(const Line& line) { return !line.statement.targets.empty() && line.statement.targets[0] == kReturned; }

Program read_body(const Node& node, const Schema& schema) {
  Program body = read_program(node, Returns::yes);
  for (const Line& line : body) {
    if (line.condition) reject_at(line.file_line, "the body of an op cannot depend on the rank");
    if (returns(line) && &line != &body.back()) reject_at(line.file_line, "'return' must be the body's last line");
  }
  if (body.empty() || (!schema.results.empty() && !returns(body.back()))) {
    reject_at(node.line(), "the body of {} must end in 'return'", schema.qualified_name());
  }
  return body;
}

/// Rejects a rule that fits no call of the op.
void check_rule_fits(const Rule& rule, const Op& op) {
  size_t least = 0;
  size_t most = 0;
  size_t written = op.also_writes.size();
  for (const Parameter& argument : op.schema.arguments) {
    if (argument.type != Parameter::Type::tensor) continue;
    ++most;
    if (argument.written) ++written;
    if (!argument.optional && !argument.list && !argument.keyword_only && !op.numbers_as_tensors) ++least;
  }
  if (has_list(op.schema.arguments)) return;
  if (rule.inputs.size() < least || rule.inputs.size() > most) {
    reject("the rule '{}' places {} inputs, but {} takes {} tensors", to_string(rule), rule.inputs.size(), op.name,
           most);
  }
  if (!has_list(op.schema.results) && rule.outputs.size() > op.schema.results.size() + written) {
    reject("the rule '{}' places {} results, but {} has {}", to_string(rule), rule.outputs.size(), op.name,
           op.schema.results.size());
  }
}

Rules give_rules(const Node& node, const Op& op, Registry& registry) {
  Rules rules = read_rules(node);
  at_line(node.line(), "", [&] {
    for (const Rule& rule : rules) check_rule_fits(rule, op);
    registry.give_rules(std::string(op.name), rules);
  });
  return rules;
}

/// The op that `name` means where no arguments choose among its overloads.
const Op& only_overload(const std::string& name, const Registry& registry) {
  std::vector<const Op*> ops = registry.overloads(name);
  if (ops.size() > 1) std::erase_if(ops, [](const Op* op) { return op->origin == Origin::out; });
  if (ops.size() == 1) return *ops[0];
  std::vector<std::string> names;
  for (const Op* op : registry.overloads(name)) names.push_back(op->name);
  reject("'{}' is ambiguous; name one of {}", name, joined(names, ", "));
}

/// Defines an op that has a body. Without one it is only declared, and must turn out to be a variant.
OwnOp register_op(const Node& entry, Registry& registry) {
  entry.check_keys({"schema", "body", "rules"}, "an entry of 'ops'");
  const Node& schema_node = entry.require("schema", "an entry of 'ops'");
  OwnOp op{schema_node.text("'schema'"), {}, {}};
  at_line(schema_node.line(), "", [&] {
    const Schema schema = parse_schema(op.schema);
    const Node* body = entry.find("body");
    if (body == nullptr) return registry.declare(op.schema);
    op.body = read_body(*body, schema);
    const Op* known = registry.find(schema.qualified_name());
    if (known != nullptr && !known->built_in) reject("{} is defined already", known->name);
    registry.define(op.schema, Replace::yes).decomposition([body = op.body, schema](const TracedCall& call) {
      return run_body(body, schema, call);
    });
  });
  return op;
}

}  // namespace

void check_op_name(const std::string& name, const Registry& registry, const std::unordered_set<std::string>& bound,
                   const std::vector<std::string>& functions) {
  try {
    registry.overloads(name);
  } catch (const InvalidInput&) {
    if (const std::string advice = did_you_mean(name, functions); !advice.empty())
      reject("unknown op '{}'{}", excerpt(name), advice);
    if (name.starts_with("dist.") || name.starts_with("torch.distributed."))
      reject("unknown op '{}'; collectives are called by their bare name, and return their result", excerpt(name));
    const size_t dot = name.find('.');
    const std::string owner = name.substr(0, dot);
    if (dot == std::string::npos || name.find('.', dot + 1) != std::string::npos) throw;
    if (owner == "torch" || owner == "F")
      reject("unknown op '{}'; programs call ATen's ops, with no '{}.' before them", name, owner);
    if (bound.contains(owner))
      reject("unknown op '{}'; tensors have no methods, so write {}({}, ...)", name, name.substr(dot + 1), owner);
    throw;
  }
}

void check_name(const std::string& name, const std::unordered_set<std::string>& bound) {
  if (bound.contains(name)) return;
  std::vector<std::string> known = sorted(bound);
  known.insert(known.end(), {"True", "False", "None"});
  const std::string advice =
      parse_dtype(name) ? fmt::format("; did you mean 'torch.{}'?", name) : did_you_mean(name, known);
  reject("unknown name '{}'{}", excerpt(name), advice);
}

ProgramText read_program_text(const Node& node) {
  ProgramText text;
  add_lines(node, "", text);
  return text;
}

Program read_program(const Node& node, Returns returns) {
  const ProgramText text = read_program_text(node);
  return parse_program(text.lines, returns, text.file_lines);
}

std::vector<std::string> check_program(const Program& program, const Registry& registry,
                                       std::vector<std::string> bound) {
  std::unordered_set<std::string> names(bound.begin(), bound.end());
  for (const Line& line : program) {
    const std::vector<const Statement*> statements = statements_of(line);
    at_line(line.file_line, fmt::format("program line {}", line.number), [&] {
      for (const Statement* statement : statements) check_expression(statement->value, registry, names);
    });
    for (const Statement* statement : statements) {
      for (const std::string& target : statement->targets) {
        if (names.insert(target).second) bound.push_back(target);
      }
    }
  }
  return bound;
}

std::vector<OwnOp> read_own_ops(const Node& node, Registry& registry) {
  const std::vector<Node> entries = one_or_many(node);
  std::vector<OwnOp> ops;
  for (const Node& entry : entries) ops.push_back(register_op(entry, registry));
  registry.derive_variants();

  // Only now, since a body may call an op that is defined after it.
  for (size_t i = 0; i < ops.size(); ++i) {
    const Schema schema = parse_schema(ops[i].schema);
    const Op* op = registry.find(schema.qualified_name());
    if (op == nullptr)
      reject_at(entries[i].line(), "{} needs a 'body', since it is no variant of another op", schema.qualified_name());
    std::vector<std::string> arguments;
    for (const Parameter& argument : schema.arguments) arguments.push_back(argument.name);
    check_program(ops[i].body, registry, arguments);
    if (const Node* rules = entries[i].find("rules")) ops[i].rules = give_rules(*rules, *op, registry);
  }
  check_call_counts(ops, registry);
  return ops;
}

std::vector<GivenRules> read_given_rules(const Node& node, Registry& registry) {
  std::vector<GivenRules> given;
  for (const Node::Entry& entry : node.entries("a scenario's 'rules'")) {
    at_line(entry.line, "", [&] {
      const Op& op = only_overload(entry.key, registry);
      for (const GivenRules& earlier : given) {
        if (earlier.op == op.name) reject("'rules' names {} twice", op.name);
      }
      given.push_back({op.name, {}});
      given.back().rules = give_rules(entry.value, op, registry);
    });
  }
  return given;
}

}  // namespace shardsim
