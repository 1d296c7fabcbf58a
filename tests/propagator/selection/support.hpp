#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "propagator/propagator.hpp"
#include "propagator/tracer.hpp"

namespace shardsim::testing {

struct Input {
  Shape shape;
  std::string placements;
  DType dtype = DType::float32;
};

/// A few ops that have shapes and no kernels, which is all that the propagator needs.
class SelectionTest : public ::testing::Test {
 protected:
  SelectionTest() {
    define("t::mm(Tensor a, Tensor b) -> Tensor")
        .shapes([](const Call& c) {
          return Tensors{Tensor::meta({c.tensor(0).size(0), c.tensor(1).size(1)}, c.tensor(0).dtype())};
        })
        .rules([](RuleSet& r) { r.pattern("mk,kn->mn").linear({"a"}).linear({"b"}); });
    define("t::add(Tensor a, Tensor b) -> Tensor").numbers_as_tensors().rules([](RuleSet& r) {
      r.elementwise().linear({"a", "b"}).increasing("a").increasing("b");
    });
    define("t::square(Tensor a) -> Tensor").rules([](RuleSet& r) { r.elementwise(); });
    define("t::mean(Tensor a) -> Tensor")
        .shapes([](const Call& c) { return Tensors{Tensor::meta({}, c.tensor(0).dtype())}; })
        .rules([](RuleSet& r) {
          for (int dim = 0; dim < r.call().tensor(0).ndim(); ++dim) {
            r.add({{"a", Placement::shard(dim)}}, {Placement::partial(Reduction::avg)}).if_even();
          }
          r.linear({"a"});
        });
  }

  /// An op whose result is its broadcast arguments, in their promoted dtype.
  OpBuilder define(std::string_view schema) { return registry.define(schema).shapes(broadcast); }

  static Tensors broadcast(const Call& call) {
    Shape shape;
    DType dtype = DType::boolean;
    for (const Tensor& input : call.tensors()) {
      shape = broadcast_shapes(shape, input.shape());
      dtype = promote_types(dtype, input.dtype());
    }
    return {Tensor::meta(shape, dtype)};
  }

  /// The inputs come first, in one list if the op takes one, and then `rest`.
  Query query(std::string_view op, const std::vector<int>& mesh, const std::vector<Input>& inputs,
              const Values& rest = {}, const Keywords& keywords = {}) const {
    Query made{{}, Mesh::of(mesh), {}};
    Tensors tensors;
    Values arguments;
    for (const Input& input : inputs) {
      arguments.emplace_back(TensorRef{static_cast<int>(tensors.size())});
      tensors.push_back(Tensor::meta(input.shape, input.dtype));
      made.placements.push_back(parse_placements(input.placements));
    }
    if (registry.overloads(op).front()->schema.arguments.front().list) arguments = {Value::list(arguments)};
    arguments.insert(arguments.end(), rest.begin(), rest.end());
    Binding binding = registry.bind(op, arguments, keywords);
    made.call = Call(*binding.op, std::move(binding.arguments), std::move(tensors));
    return made;
  }

  /// `[S(0)] [R] -> [S(0)]`
  static std::string spell(const Decision& decision) {
    std::string text;
    for (const Placements& input : decision.inputs) text += to_string(input) + " ";
    text += "->";
    for (const TensorSpec& output : decision.outputs) text += " " + to_string(output.placements);
    return text;
  }

  Decision decide(const Query& asked) const { return Propagator(registry).propagate_uncached(asked); }
  std::string choose(std::string_view op, const std::vector<int>& mesh, const std::vector<Input>& inputs) const {
    return spell(decide(query(op, mesh, inputs)));
  }

  /// The rules, separated by `; `.
  std::string rules_of(const Query& asked) const {
    std::string text;
    for (const Rule& rule : Propagator(registry).one_axis_rules(asked)) {
      text += (text.empty() ? "" : "; ") + to_string(rule);
    }
    return text;
  }

  std::string refusal_of(const Query& asked) const {
    try {
      return "accepted " + spell(decide(asked));
    } catch (const Refusal& refusal) {
      return refusal.what();
    }
  }

  Registry registry;
};

inline bool contains(const std::string& text, std::string_view part) { return text.find(part) != std::string::npos; }

}  // namespace shardsim::testing
