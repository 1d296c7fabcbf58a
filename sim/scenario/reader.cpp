#include "sim/scenario/reader.hpp"

#include <algorithm>
#include <unordered_set>

#include "sim/scenario/fields.hpp"
#include "sim/scenario/hand_program.hpp"
#include "sim/scenario/text.hpp"
#include "tensor/suggest.hpp"

namespace shardsim {
namespace {

/// The position of the node's text in `choices`, whatever its letter case and with `_` for `-`.
size_t read_choice(const Node& node, const std::vector<std::string>& choices, std::string_view what) {
  const std::string typed = node.text(what);
  std::string text = lower_case(trimmed(typed));
  std::replace(text.begin(), text.end(), '_', '-');
  const auto found = std::find(choices.begin(), choices.end(), text);
  if (found == choices.end()) {
    reject_at(node.line(), "{} must be one of {}, not '{}'{}", what, joined(choices, ", "), excerpt(typed),
              did_you_mean(text, choices));
  }
  return static_cast<size_t>(found - choices.begin());
}

int read_rank(const Node& node, const Mesh& mesh) {
  const int64_t rank = node.integer("a rank");
  if (rank < 0 || rank >= mesh.size())
    reject_at(node.line(), "there is no rank {}; the mesh has ranks 0 to {}", rank, mesh.size() - 1);
  return static_cast<int>(rank);
}

int read_line_number(const Node& node, const Program& program) {
  const int64_t number = node.integer("'line'");
  const auto found =
      std::partition_point(program.begin(), program.end(), [&](const Line& line) { return line.number < number; });
  if (found == program.end() || found->number != number) {
    reject_at(node.line(),
              "no statement starts on program line {}; lines count from 1, comments included, and an 'else' counts as "
              "its 'if'",
              number);
  }
  return found->number;
}

Fault read_fault(const Node& node, const Scenario& scenario) {
  constexpr std::string_view kWhat = "a fault";
  node.check_keys({"kind", "rank", "line"}, kWhat);
  return {static_cast<Fault::Kind>(read_choice(node.require("kind", kWhat), fault_kind_names(), "a fault's kind")),
          read_rank(node.require("rank", kWhat), scenario.mesh),
          read_line_number(node.require("line", kWhat), scenario.program)};
}

ExpectedTensor read_expected_tensor(const Node::Entry& entry, bool by_hand) {
  const Node& node = entry.value;
  const std::string what = fmt::format("the expectation on '{}'", entry.key);
  node.check_keys({"shape", "dtype", "placements", "values", "locals"}, what);
  ExpectedTensor expected;
  expected.name = entry.key;
  if (const Node* shape = node.find("shape")) expected.shape = read_shape(*shape);
  if (const Node* dtype = node.find("dtype")) expected.dtype = read_dtype(*dtype);
  if (const Node* placements = node.find("placements")) expected.placements = read_placements(*placements);
  if (const Node* values = node.find("values")) {
    expected.values = read_numbers(*values);
    if (expected.shape) check_nesting(*values, *expected.shape, what);
  }
  if (const Node* locals = node.find("locals")) {
    expected.locals.emplace();
    for (const Node& piece : locals->items("'locals'"))
      expected.locals->push_back(by_hand && piece.is_null() ? Tensor() : read_numbers(piece));
  }
  return expected;
}

ExpectedFailure read_expected_failure(const Node& node, const Scenario& scenario) {
  std::vector<std::string> kinds;
  for (int kind = 0; kind <= static_cast<int>(FailureKind::expectation); ++kind) {
    kinds.emplace_back(to_string(static_cast<FailureKind>(kind)));
  }
  if (!node.is_string()) node.check_keys({"kind", "line", "ranks"}, "'failure'");
  ExpectedFailure failure;
  failure.kind = static_cast<FailureKind>(
      read_choice(node.is_string() ? node : node.require("kind", "'failure'"), kinds, "a failure's kind"));
  if (const Node* line = node.find("line")) {
    const int64_t number = line->integer("'line'");
    if (number < 0 || number > INT32_MAX) reject_at(line->line(), "there is no program line {}", number);
    failure.line = static_cast<int>(number);
  }
  if (const Node* ranks = node.find("ranks")) {
    failure.ranks.emplace();
    for (const Node& rank : one_or_many(*ranks)) failure.ranks->push_back(read_rank(rank, scenario.mesh));
    std::sort(failure.ranks->begin(), failure.ranks->end());
  }
  return failure;
}

Expectations read_expectations(const Node& node, const Scenario& scenario, const std::vector<std::string>& bound) {
  node.check_keys({"tensors", "max_traffic", "failure"}, "'expect'");
  Expectations expect;
  if (const Node* tensors = node.find("tensors")) {
    const std::unordered_set<std::string_view> names(bound.begin(), bound.end());
    for (const Node::Entry& entry : tensors->entries("'tensors' in 'expect'")) {
      if (!names.contains(entry.key)) {
        reject_at(entry.line, "'expect' names '{}', which the program never binds{}", excerpt(entry.key),
                  did_you_mean(entry.key, bound));
      }
      expect.tensors.push_back(read_expected_tensor(entry, scenario.by_hand != nullptr));
    }
  }
  if (const Node* traffic = node.find("max_traffic")) {
    expect.max_traffic = traffic->integer("'max_traffic', in bytes,");
    if (*expect.max_traffic < 0) reject_at(traffic->line(), "'max_traffic' cannot be negative");
  }
  if (const Node* failure = node.find("failure")) expect.failure = read_expected_failure(*failure, scenario);
  return expect;
}

void check_placement_counts(const Expression& expression, const Mesh& mesh, const Line& line) {
  if ((expression.kind == Expression::Kind::redistribute || expression.kind == Expression::Kind::from_local) &&
      static_cast<int>(expression.placements.size()) != mesh.ndim()) {
    reject_at(line.file_line,
              "program line {}: the placements {} do not fit the mesh {}, which needs one for each axis", line.number,
              to_string(expression.placements), to_string(mesh));
  }
  for (const Expression& operand : expression.operands) check_placement_counts(operand, mesh, line);
}

/// With sub-meshes only the run can tell, and a scenario may expect the run's refusal.
void check_redistributions(const Scenario& scenario) {
  if (scenario.expect.failure && scenario.expect.failure->kind == FailureKind::refused) return;
  for (const TensorInput& tensor : scenario.tensors) {
    if (tensor.spec.mesh.ndim() != scenario.mesh.ndim()) return;
  }
  for (const Line& line : scenario.program) {
    for (const Statement* statement : statements_of(line))
      check_placement_counts(statement->value, scenario.mesh, line);
  }
}

void read_own_registry(const Node& root, const Registry& parent, Scenario& scenario) {
  const Node* ops = root.find("ops");
  const Node* rules = root.find("rules");
  if (ops == nullptr && rules == nullptr) return;
  auto registry = std::make_shared<Registry>(&parent);
  if (ops != nullptr) scenario.ops = read_own_ops(*ops, *registry);
  if (rules != nullptr) scenario.rules = read_given_rules(*rules, *registry);
  registry->derive_variants();
  scenario.own_registry = std::move(registry);
}

void read_reference(const Node& node, const Registry& registry, const std::vector<std::string>& inputs,
                    Scenario& scenario) {
  scenario.reference = std::make_shared<const HandProgram>(
      compile_hand_program(read_program_text(node), registry, inputs, HandProgram::Role::reference));
  if (compared_names(scenario).empty()) {
    reject_at(node.line(),
              "'reference' and 'program' bind no name in common, so nothing would be compared; give a "
              "result the same name in both");
  }
}

/// Returns the names that are bound at the end.
std::vector<std::string> read_programs(const Node& program, const Node* reference, const Registry& registry,
                                       Scenario& scenario) {
  std::vector<std::string> names;
  for (const TensorInput& tensor : scenario.tensors) names.push_back(tensor.name);
  const ProgramText text = read_program_text(program);
  // What the plain grammar accepts keeps the meaning that it has there.
  try {
    if (reference == nullptr) {
      scenario.program = parse_program(text.lines, Returns::no, text.file_lines);
      return check_program(scenario.program, registry, names);
    }
  } catch (const InvalidInput&) {
    // The wider grammar accepts it, or names the same fault.
  }
  scenario.by_hand =
      std::make_shared<const HandProgram>(compile_hand_program(text, registry, names, HandProgram::Role::ranks));
  scenario.program = scenario.by_hand->lines;
  if (reference != nullptr) read_reference(*reference, registry, names, scenario);
  names.insert(names.end(), scenario.by_hand->targets.begin(), scenario.by_hand->targets.end());
  return names;
}

void read_fields(const Node& root, const Registry& registry, const ReadOptions& options, Scenario& scenario) {
  constexpr std::string_view kWhat = "a scenario";
  root.check_keys({"name", "description", "mesh", "tensors", "program", "reference", "ops", "rules", "faults", "expect",
                   "meta", "$schema"},
                  kWhat);
  if (const Node* text = root.find("description"); text != nullptr && text->is_string())
    scenario.description = text->text("");

  const Node& mesh = root.require("mesh", kWhat);
  scenario.mesh = read_mesh(mesh);
  if (!options.mesh_sizes.empty())
    at_line(mesh.line(), "", [&] { scenario.mesh = resized(scenario.mesh, options.mesh_sizes); });
  if (const Node* tensors = root.find("tensors")) scenario.tensors = read_tensors(*tensors, scenario.mesh);

  read_own_registry(root, registry, scenario);
  const Node& program = root.require("program", kWhat);
  const std::vector<std::string> bound = read_programs(
      program, root.find("reference"), scenario.own_registry ? *scenario.own_registry : registry, scenario);

  if (const Node* faults = root.find("faults")) {
    for (const Node& fault : one_or_many(*faults)) scenario.faults.push_back(read_fault(fault, scenario));
  }
  if (const Node* expect = root.find("expect")) scenario.expect = read_expectations(*expect, scenario, bound);
  if (scenario.program.empty() && scenario.expect.tensors.empty() && !scenario.expect.failure) {
    reject_at(program.line(), "the program has no statement, so there is nothing to verify");
  }
  check_redistributions(scenario);
}

}  // namespace

const std::vector<std::string>& fault_kind_names() {
  static const std::vector<std::string> names = {"crash", "stall", "corrupt"};
  return names;
}

std::optional<Scenario> read_scenario(Document& document, const Registry& registry, const ReadOptions& options) {
  Scenario scenario;
  scenario.name = document.name;
  scenario.source = document.source;
  if (!document.interpret([&](const Node& root) { read_fields(root, registry, options, scenario); }))
    return std::nullopt;
  return scenario;
}

Scenario parse_scenario(const std::string& text, const Registry& registry, const ReadOptions& options) {
  const std::vector<Record> records =
      split_records(trimmed(text).starts_with("{\"") ? "scenario.json" : "scenario.yaml", decode_text(text));
  if (records.size() != 1) reject("expected one scenario, but found {}", records.size());
  Document document = records[0].open(DocumentKind::scenario);
  std::optional<Scenario> scenario = read_scenario(document, registry, options);
  if (!scenario) reject_at(document.source.line, "line {}: {}", document.source.line, document.error);
  return std::move(*scenario);
}

}  // namespace shardsim
