#include "sim/scenario/writer.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>

#include "sim/scenario/hand_program.hpp"
#include "sim/scenario/reader.hpp"
#include "sim/scenario/text.hpp"

namespace shardsim {
namespace {

using Parts = std::vector<std::string>;

std::string flow_list(const Parts& items) { return "[" + joined(items, ", ") + "]"; }
std::string flow_map(const Parts& entries) { return "{" + joined(entries, ", ") + "}"; }

/// The fewest digits that read back as the same element of `dtype`.
std::string real_text(double value, DType dtype) {
  if (std::isnan(value)) return ".nan";
  if (std::isinf(value)) return value > 0 ? ".inf" : "-.inf";
  std::string text = fmt::format("{}", static_cast<float>(std::clamp(value, -1e38, 1e38)));
  if (Scalar(std::strtod(text.c_str(), nullptr)).cast(dtype).to_double() != value) text = fmt::format("{}", value);
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

std::string values_text(const Tensor& tensor) {
  if (is_complex(tensor.dtype())) return values_text(as_real(tensor));
  Parts values;
  if (is_floating(tensor.dtype())) {
    for (const double value : tensor.to_doubles()) values.push_back(real_text(value, tensor.dtype()));
  } else {
    for (const int64_t value : tensor.to_integers()) values.push_back(std::to_string(value));
  }
  return flow_list(values);
}

std::string locals_text(const Tensors& locals) {
  Parts pieces;
  for (const Tensor& piece : locals) pieces.push_back(piece.defined() ? values_text(piece) : "null");
  return flow_list(pieces);
}

std::string placements_text(const Placements& placements) {
  Parts items;
  for (const Placement& placement : placements) {
    const std::string text = to_string(placement);
    items.push_back(text.find_first_of(",[") == std::string::npos ? text : yaml_string(text));
  }
  return flow_list(items);
}

std::string rules_text(const Rules& rules) {
  Parts items;
  for (const Rule& rule : rules) items.push_back(to_json(to_string(rule)));
  return flow_list(items);
}

std::string mesh_text(const Mesh& mesh) {
  Parts sizes;
  Parts entries;
  bool plain = true;
  for (const MeshAxis& axis : mesh.axes()) {
    const bool linked = axis.latency > 0 || axis.bandwidth > 0;
    plain = plain && !linked && axis.name == std::to_string(sizes.size());
    sizes.push_back(std::to_string(axis.size));
    entries.push_back(
        yaml_string(axis.name) + ": " +
        (linked ? fmt::format("{{size: {}, latency: {}, bandwidth: {}}}", axis.size, axis.latency, axis.bandwidth)
                : sizes.back()));
  }
  return plain ? flow_list(sizes) : flow_map(entries);
}

std::string tensor_text(const TensorInput& tensor, const Mesh& mesh) {
  const TensorSpec& spec = tensor.spec;
  Parts fields = {"shape: " + to_string(spec.meta.shape())};
  if (spec.meta.dtype() != DType::float32) fields.push_back(fmt::format("dtype: {}", to_string(spec.meta.dtype())));
  if (spec.mesh.ndim() != mesh.ndim()) {
    Parts names;
    for (const MeshAxis& axis : spec.mesh.axes()) names.push_back(yaml_string(axis.name));
    fields.push_back("mesh: " + flow_list(names));
  }
  fields.push_back("placements: " + placements_text(spec.placements));
  if (!tensor.locals.empty()) {
    fields.push_back("locals: " + locals_text(tensor.locals));
  } else if (tensor.domain.values.defined()) {
    fields.push_back("values: " + values_text(tensor.domain.values.to(spec.meta.dtype())));
  } else if (tensor.domain.range) {
    fields.push_back(fmt::format("range: [{}, {}]", tensor.domain.range->low, tensor.domain.range->high));
  }
  return flow_map(fields);
}

/// A `|` block. Bare comments stand where the original had comments or blank lines.
std::string program_text(const Program& program, std::string_view indent) {
  if (program.empty()) return "[]\n";
  std::string text = "|\n";
  int number = 1;
  for (const Line& line : program) {
    for (; number < line.number; ++number) text += fmt::format("{}#\n", indent);
    for (const std::string_view part : split_lines(line.text)) {
      text += fmt::format("{}{}\n", indent, part);
      ++number;
    }
  }
  return text;
}

std::string own_ops_text(const std::vector<OwnOp>& ops) {
  std::string text;
  for (const OwnOp& op : ops) {
    text += fmt::format("  - schema: {}\n", yaml_string(op.schema));
    if (!op.body.empty()) text += "    body: " + program_text(op.body, "      ");
    if (op.rules) text += fmt::format("    rules: {}\n", rules_text(*op.rules));
  }
  return text;
}

std::string expected_tensor_text(const ExpectedTensor& tensor) {
  Parts fields;
  if (tensor.shape) fields.push_back("shape: " + to_string(*tensor.shape));
  if (tensor.dtype) fields.push_back(fmt::format("dtype: {}", to_string(*tensor.dtype)));
  if (tensor.placements) fields.push_back("placements: " + placements_text(*tensor.placements));
  if (tensor.values.defined()) fields.push_back("values: " + values_text(tensor.values));
  if (tensor.locals) fields.push_back("locals: " + locals_text(*tensor.locals));
  return flow_map(fields);
}

std::string failure_text(const ExpectedFailure& failure) {
  Parts fields = {fmt::format("kind: {}", to_string(failure.kind))};
  if (failure.line) fields.push_back(fmt::format("line: {}", *failure.line));
  if (failure.ranks) fields.push_back("ranks: " + to_string(Shape(failure.ranks->begin(), failure.ranks->end())));
  return flow_map(fields);
}

/// A key with indented lines under it; nothing if there are none.
std::string section(std::string_view key, const std::string& lines) {
  return lines.empty() ? "" : fmt::format("{}:\n{}", key, lines);
}

std::string expectations_text(const Expectations& expect) {
  std::string tensors;
  for (const ExpectedTensor& tensor : expect.tensors) {
    tensors += fmt::format("    {}: {}\n", yaml_string(tensor.name), expected_tensor_text(tensor));
  }
  std::string text = section("  tensors", tensors);
  if (expect.max_traffic) text += fmt::format("  max_traffic: {}\n", *expect.max_traffic);
  if (expect.failure) text += fmt::format("  failure: {}\n", failure_text(*expect.failure));
  return text;
}

}  // namespace

std::string yaml_string(const std::string& text) {
  const auto is_safe = [](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == ' ' || c == '.' || c == '-';
  };
  const std::string lower = lower_case(text);
  const bool plain = !text.empty() && std::isalpha(static_cast<unsigned char>(text[0])) != 0 && text.back() != ' ' &&
                     std::all_of(text.begin(), text.end(), is_safe) && lower != "null" && lower != "true" &&
                     lower != "false";
  return plain ? text : to_json(text);
}

std::string to_yaml(const Scenario& scenario) {
  std::string text;
  if (!scenario.name.empty()) text += fmt::format("name: {}\n", yaml_string(scenario.name));
  if (!scenario.description.empty()) text += fmt::format("description: {}\n", yaml_string(scenario.description));
  text += fmt::format("mesh: {}\n", mesh_text(scenario.mesh));

  std::string rules;
  for (const GivenRules& given : scenario.rules)
    rules += fmt::format("  {}: {}\n", yaml_string(given.op), rules_text(given.rules));
  std::string tensors;
  for (const TensorInput& tensor : scenario.tensors) {
    tensors += fmt::format("  {}: {}\n", yaml_string(tensor.name), tensor_text(tensor, scenario.mesh));
  }
  std::string faults;
  for (const Fault& fault : scenario.faults) {
    faults += fmt::format("  - {{kind: {}, rank: {}, line: {}}}\n", fault_kind_names()[static_cast<size_t>(fault.kind)],
                          fault.rank, fault.line);
  }
  const std::string reference = scenario.reference ? "reference: " + program_text(scenario.reference->lines, "  ") : "";
  return text + section("ops", own_ops_text(scenario.ops)) + section("rules", rules) + section("tensors", tensors) +
         reference + "program: " + program_text(scenario.program, "  ") + section("faults", faults) +
         section("expect", expectations_text(scenario.expect));
}

}  // namespace shardsim
