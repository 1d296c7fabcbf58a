#pragma once

#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "sim/scenario/node.hpp"
#include "sim/scenario/scenario.hpp"

namespace shardsim {

// The parts that scenarios and rule files share. Each rejects bad input at its line.

/// A list's items, or else the node alone.
std::vector<Node> one_or_many(const Node& node);

/// Reads `4`, `[2, 2]`, `2x4`, `{dp: 2, tp: 2}` or `{dp: {size: 8, latency: 5e-6, bandwidth: 25e9}}`.
Mesh read_mesh(const Node& node);
/// Reads `4`, `2x3` or `2,3`.
std::vector<int> parse_mesh_sizes(std::string_view text);
/// The same axes with other sizes. Rejects another number of axes.
Mesh resized(const Mesh& mesh, const std::vector<int>& sizes);

Shape read_shape(const Node& node);
DType read_dtype(const Node& node);
/// Whether they are the word `any`, which leaves them to `shardsim plan`.
bool says_any(const Node& placements);
Placements read_placements(const Node& node);
/// A list of rules, or one.
Rules read_rules(const Node& node);
/// Flat or nested numbers as a 1-D tensor: int64 if all are integers or bools, else float64.
Tensor read_numbers(const Node& node);
/// Rejects values that are nested, but not as `shape` is.
void check_nesting(const Node& values, const Shape& shape, std::string_view what);

/// The `tensors` map. Nothing is allocated but the values that the file spells out.
std::vector<TensorInput> read_tensors(const Node& node, const Mesh& mesh);

/// The lines of a program, each with its line in the file.
struct ProgramText {
  std::vector<std::string> lines;
  std::vector<int> file_lines;
};
ProgramText read_program_text(const Node& node);

/// A string or a list of lines, parsed, each with its line in the file.
Program read_program(const Node& node, Returns returns = Returns::no);

/// Rejects unknown ops, and names that are read before they are bound. Returns the names bound at the end.
std::vector<std::string> check_program(const Program& program, const Registry& registry,
                                       std::vector<std::string> bound);

/// Rejects the name of an op or a variable that is not known, with advice. `functions` may be called too.
void check_op_name(const std::string& name, const Registry& registry, const std::unordered_set<std::string>& bound,
                   const std::vector<std::string>& functions = {});
void check_name(const std::string& name, const std::unordered_set<std::string>& bound);

/// Adds the entries of an `ops` list to `registry`, and derives their variants.
std::vector<OwnOp> read_own_ops(const Node& node, Registry& registry);

/// Gives ops of `registry` the rules of a scenario's `rules` map.
std::vector<GivenRules> read_given_rules(const Node& node, Registry& registry);

}  // namespace shardsim
