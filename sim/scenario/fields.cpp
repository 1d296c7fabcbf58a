#include "sim/scenario/fields.hpp"

#include <algorithm>
#include <cmath>

#include "sim/scenario/text.hpp"
#include "tensor/layout.hpp"
#include "tensor/suggest.hpp"

namespace shardsim {
namespace {

/// Reads `2x4`, `2, 4`, `(2, 4)` and `torch.Size([2, 4])`.
std::optional<Shape> parse_sizes(std::string_view text) {
  constexpr std::string_view kPrinted = "torch.Size";
  constexpr std::string_view kTimesSign = "\xC3\x97";
  text = trimmed(text);
  if (text.starts_with(kPrinted)) text.remove_prefix(kPrinted.size());
  while ((text.starts_with('(') && text.ends_with(')')) || (text.starts_with('[') && text.ends_with(']'))) {
    text = trimmed(text.substr(1, text.size() - 2));
  }
  Shape sizes;
  while (!text.empty()) {
    const size_t end = std::min(text.find_first_of("xX*,\xC3"), text.size());
    const std::optional<Scalar> size = parse_number(trimmed(text.substr(0, end)));
    if (!size || size->is_floating()) return std::nullopt;
    sizes.push_back(size->to_int());
    text.remove_prefix(end);
    if (text.size() == 1 && text != ",") return std::nullopt;
    text.remove_prefix(text.starts_with(kTimesSign) ? kTimesSign.size() : std::min<size_t>(1, text.size()));
  }
  return sizes;
}

Shape read_sizes(const Node& node, std::string_view what) {
  Shape sizes;
  if (node.is_list()) {
    for (const Node& size : node.items(what)) sizes.push_back(size.integer(fmt::format("a size in {}", what)));
  } else if (node.is_string()) {
    const std::string text = node.text(what);
    const std::optional<Shape> parsed = parse_sizes(text);
    if (!parsed) reject_at(node.line(), "{} must be sizes such as [2, 4] or 2x4, not '{}'", what, excerpt(text));
    sizes = *parsed;
  } else {
    sizes = {node.integer(what)};
  }
  return sizes;
}

int axis_size(int64_t size) {
  if (size < 1) reject("a mesh axis needs at least one rank, not {}", size);
  if (size > kMaxRanks) reject("a mesh axis of {} ranks is past the limit of {} ranks", size, kMaxRanks);
  return static_cast<int>(size);
}

std::vector<int> axis_sizes(const Shape& sizes) {
  std::vector<int> narrowed;
  for (const int64_t size : sizes) narrowed.push_back(axis_size(size));
  return narrowed;
}

double read_link_figure(const Node& axis, std::string_view key) {
  const Node* node = axis.find(key);
  if (node == nullptr) return 0;
  const double value = node->number(key).to_double();
  if (!std::isfinite(value) || value < 0) reject_at(node->line(), "{} must be finite and not negative", key);
  return value;
}

MeshAxis read_axis(const Node::Entry& entry) {
  const std::string what = fmt::format("mesh axis '{}'", entry.key);
  if (entry.value.is_null() && entry.key.find(':') != std::string::npos) {
    reject_at(entry.line, "{} has no size; YAML needs a space after the colon", what);
  }
  if (!entry.value.is_map()) return {entry.key, axis_size(entry.value.integer(what))};
  entry.value.check_keys({"size", "latency", "bandwidth"}, what);
  return {entry.key, axis_size(entry.value.require("size", what).integer(what)),
          read_link_figure(entry.value, "latency"), read_link_figure(entry.value, "bandwidth")};
}

/// Calls `visit` on each number of a flat or nested list, in row-major order.
void for_each_element(const Node& node, FunctionRef<void(const Node&, const Scalar&)> visit) {
  if (!node.is_list()) return visit(node, node.number("a value"));
  for (const Node& item : node.items("values")) for_each_element(item, visit);
}

bool is_nested(const Node& node) {
  if (!node.is_list()) return false;
  const std::vector<Node>& items = node.items("values");
  return std::any_of(items.begin(), items.end(), [](const Node& item) { return item.is_list(); });
}

/// Whether the lists are nested as `shape` is, from `dim` on. Trailing dims may be given flat.
bool nests_as(const Node& node, const Shape& shape, size_t dim) {
  if (!node.is_list() || dim == shape.size()) return false;
  const std::vector<Node>& items = node.items("values");
  const auto count = static_cast<int64_t>(items.size());
  if (!is_nested(node)) return count == element_count(Shape(shape.begin() + static_cast<int>(dim), shape.end()));
  return count == shape[dim] &&
         std::all_of(items.begin(), items.end(), [&](const Node& item) { return nests_as(item, shape, dim + 1); });
}

bool holds_exactly(DType dtype, const Scalar& value) {
  const double real = value.to_double();
  if (value.is_floating() && (real != std::trunc(real) || std::abs(real) >= 0x1p63)) return false;
  // The largest int64 values round up to 2^63 as doubles.
  if (dtype == DType::int64) return true;
  return real >= lowest_value(dtype) && real <= highest_value(dtype);
}

Tensor read_elements(const Node& node, const Shape& shape, DType dtype, const std::string& what) {
  if (is_complex(dtype)) {
    // Real numbers, or twice as many: the real and the imaginary part of each.
    int64_t given = 0;
    for_each_element(node, [&](const Node& /*element*/, const Scalar& /*value*/) { ++given; });
    if (given == element_count(shape)) return read_elements(node, shape, real_dtype(dtype), what).to(dtype);
    return as_complex(read_elements(node, as_real(Tensor::meta(shape, dtype)).shape(), real_dtype(dtype), what));
  }
  std::vector<double> reals;
  std::vector<int64_t> integers;
  for_each_element(node, [&](const Node& element, const Scalar& value) {
    if (is_floating(dtype)) return reals.push_back(value.to_double());
    if (!holds_exactly(dtype, value)) {
      reject_at(element.line(), "{}: {} cannot hold {}", what, to_string(dtype), to_string(value));
    }
    integers.push_back(value.to_int());
  });
  const auto count = static_cast<int64_t>(reals.size() + integers.size());
  if (count != element_count(shape)) {
    reject_at(node.line(), "{}: shape {} needs {} values, but {} are given", what, to_string(shape),
              element_count(shape), count);
  }
  check_nesting(node, shape, what);
  return is_floating(dtype) ? Tensor::of(shape, reals, dtype) : Tensor::of_integers(shape, integers, dtype);
}

Domain read_range(const Node& node, DType dtype) {
  const std::vector<Node>& bounds = node.items("'range'");
  if (bounds.size() != 2) reject_at(node.line(), "'range' must be [low, high]");
  const double low = bounds[0].number("a bound of 'range'").to_double();
  const double high = bounds[1].number("a bound of 'range'").to_double();
  const double first = is_floating(dtype) ? low : std::ceil(low);
  const double last = is_floating(dtype) ? high : std::ceil(high) - 1;
  if (!(first < high))
    reject_at(node.line(), "'range' [{}, {}] holds no {} value; its upper bound is excluded", low, high,
              to_string(dtype));
  if (first < lowest_value(dtype) || last > highest_value(dtype)) {
    reject_at(node.line(), "'range' [{}, {}] does not fit {}", low, high, to_string(dtype));
  }
  return Domain::between(low, high);
}

/// A tensor on a sub-mesh may give one piece for each rank of the sub-mesh, which all its copies share.
Tensors read_locals(const Node& node, const TensorSpec& spec, const std::string& what) {
  const std::vector<Node>& pieces = node.items("'locals'");
  const Mesh& mesh = spec.mesh;
  const auto count = static_cast<int>(pieces.size());
  if (count != mesh.world_size() && count != mesh.size()) {
    reject_at(node.line(), "{}: 'locals' has {} lists, but the mesh has {} ranks", what, count, mesh.world_size());
  }
  Tensors locals;
  for (int rank = 0; rank < mesh.world_size(); ++rank) {
    const int first_copy = mesh.member(0, mesh.index_of(rank));
    if (count != mesh.world_size() && first_copy != rank) {
      locals.push_back(locals[first_copy]);
      continue;
    }
    locals.push_back(read_elements(pieces[count == mesh.world_size() ? rank : mesh.index_of(rank)],
                                   local_shape(spec.meta.shape(), mesh, spec.placements, rank), spec.meta.dtype(),
                                   fmt::format("{}, 'locals' of rank {}", what, rank)));
  }
  return locals;
}

TensorSpec read_spec(const Node& node, const Mesh& mesh, const std::string& what) {
  const Node* dtype = node.find("dtype");
  TensorSpec spec{
      Tensor::meta(read_shape(node.require("shape", what)), dtype ? read_dtype(*dtype) : DType::float32), mesh, {}};
  if (const Node* axes = node.find("mesh")) {
    std::vector<std::string> names;
    for (const Node& axis : one_or_many(*axes)) names.push_back(axis.text("an axis name"));
    at_line(axes->line(), what, [&] { spec.mesh = mesh.sub_mesh(names); });
  }
  spec.placements = replicated(spec.mesh);
  if (const Node* given = node.find("placements")) {
    if (says_any(*given)) {
      reject_at(
          given->line(),
          "{}: only 'shardsim plan' takes 'placements: any'; with --out it writes a scenario that has them filled in",
          what);
    }
    at_line(given->line(), what,
            [&] { spec.placements = checked_placements(read_placements(*given), spec.meta, spec.mesh); });
  }
  return spec;
}

TensorInput read_tensor(const Node::Entry& entry, const Mesh& mesh) {
  const Node& node = entry.value;
  const std::string what = fmt::format("tensor '{}'", excerpt(entry.key));
  if (!is_variable_name(entry.key)) {
    reject_at(entry.line, "{} needs a name that a program can use: letters, digits and '_', and no literal", what);
  }
  node.check_keys({"shape", "dtype", "placements", "mesh", "values", "range", "locals"}, what);
  const Node* values = node.find("values");
  const Node* range = node.find("range");
  const Node* locals = node.find("locals");
  if ((values && range) || (values && locals) || (range && locals)) {
    reject_at(entry.line, "{} may have only one of 'values', 'range' and 'locals'", what);
  }

  TensorInput tensor{entry.key, read_spec(node, mesh, what), {}, {}};
  const Tensor& meta = tensor.spec.meta;
  if (values) tensor.domain = Domain::exactly(read_elements(*values, meta.shape(), meta.dtype(), what));
  if (range) tensor.domain = read_range(*range, real_dtype(meta.dtype()));
  if (locals) tensor.locals = read_locals(*locals, tensor.spec, what);
  return tensor;
}

}  // namespace

std::vector<Node> one_or_many(const Node& node) { return node.is_list() ? node.items("") : std::vector<Node>{node}; }

Mesh read_mesh(const Node& node) {
  Mesh mesh;
  at_line(node.line(), "", [&] {
    std::vector<MeshAxis> axes;
    if (node.is_map()) {
      for (const Node::Entry& entry : node.entries("'mesh'")) axes.push_back(read_axis(entry));
    }
    const Shape sizes = node.is_map() ? Shape() : read_sizes(node, "'mesh'");
    if (axes.empty() && sizes.empty()) reject("'mesh' needs at least one axis");
    mesh = node.is_map() ? Mesh(std::move(axes)) : Mesh::of(axis_sizes(sizes));
  });
  return mesh;
}

std::vector<int> parse_mesh_sizes(std::string_view text) {
  const std::optional<Shape> sizes = parse_sizes(text);
  if (!sizes || sizes->empty()) reject("a mesh is sizes such as 4 or 2x3, not '{}'", excerpt(text));
  return axis_sizes(*sizes);
}

Mesh resized(const Mesh& mesh, const std::vector<int>& sizes) {
  std::vector<MeshAxis> axes = mesh.axes();
  if (sizes.size() != axes.size()) {
    reject("--mesh {} cannot replace the mesh {}, which has another number of axes", to_string(Mesh::of(sizes)),
           to_string(mesh));
  }
  for (size_t axis = 0; axis < axes.size(); ++axis) axes[axis].size = sizes[axis];
  return Mesh(std::move(axes));
}

Shape read_shape(const Node& node) {
  // YAML takes `0x4` for a number, but as a whole shape it has no rows and four columns.
  const bool is_empty_matrix = node.is_number() && node.text("").starts_with("0x");
  Shape shape = read_sizes(is_empty_matrix ? Node(node.text("")).on_line(node.line()) : node, "'shape'");
  at_line(node.line(), "'shape'", [&] { element_count(shape); });
  return shape;
}

DType read_dtype(const Node& node) {
  const std::string text = node.text("'dtype'");
  if (const std::optional<DType> dtype = parse_dtype(trimmed(text))) return *dtype;
  std::vector<std::string> known;
  for (const DType dtype : kKnownDTypes) known.emplace_back(to_string(dtype));
  reject_at(node.line(), "unknown dtype '{}' (there are {}){}", excerpt(text), joined(known, ", "),
            did_you_mean(text, known));
}

bool says_any(const Node& placements) {
  const std::vector<Node> items = one_or_many(placements);
  return items.size() == 1 && items[0].is_string() && lower_case(trimmed(items[0].text(""))) == "any";
}

Placements read_placements(const Node& node) {
  // Joining the items also mends `[_S(0, 2), R]`, which YAML splits at the inner comma.
  std::vector<std::string> items;
  for (const Node& item : one_or_many(node)) items.push_back(item.text("a placement"));
  Placements placements;
  at_line(node.line(), "", [&] { placements = parse_placements(joined(items, ", ")); });
  return placements;
}

Rules read_rules(const Node& node) {
  Rules rules;
  for (const Node& item : one_or_many(node)) {
    const std::string text = item.text("a rule");
    if (node.is_list() && text.find('>') == std::string::npos) {
      reject_at(item.line(), "the rule '{}' has no '->'; inside [ ], put each rule in quotes", excerpt(text));
    }
    at_line(item.line(), "", [&] { rules.push_back(parse_rule(text)); });
  }
  return rules;
}

Tensor read_numbers(const Node& node) {
  std::vector<double> reals;
  std::vector<int64_t> integers;
  for_each_element(node, [&](const Node& /*element*/, const Scalar& value) {
    reals.push_back(value.to_double());
    if (!value.is_floating()) integers.push_back(value.to_int());
  });
  const Shape shape = {static_cast<int64_t>(reals.size())};
  return integers.size() == reals.size() ? Tensor::of_integers(shape, integers)
                                         : Tensor::of(shape, reals, DType::float64);
}

void check_nesting(const Node& values, const Shape& shape, std::string_view what) {
  if (is_nested(values) && !nests_as(values, shape, 0)) {
    reject_at(values.line(), "{}: the lists are not nested as the shape {} is", what, to_string(shape));
  }
}

std::vector<TensorInput> read_tensors(const Node& node, const Mesh& mesh) {
  std::vector<TensorInput> tensors;
  for (const Node::Entry& entry : node.entries("'tensors'")) tensors.push_back(read_tensor(entry, mesh));
  return tensors;
}

}  // namespace shardsim
