#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ops/math/formula.hpp"
#include "propagator/registry.hpp"

namespace shardsim::ops::math {

/// Which promoted dtypes an op takes, and what it makes of them.
enum class Types : uint8_t {
  any,
  /// All but bool.
  numbers,
  floats,
  /// Integers and bool.
  bits,
  /// Any; integers and bool count as float32.
  to_float,
  /// Any; the result is bool.
  to_bool
};

/// Describes a broadcasting element-wise op, from which its shapes, kernel, rules and samples follow:
///
///     define(registry, unary("exp"), {on_floats([](auto x) { return exp_of(x); }), Types::to_float, rises});
///
/// The formula takes the op's tensors and numbers in schema order; strings and `None` are skipped.
struct Elementwise {
  Formula formula;
  Types types = Types::any;
  /// Adds the rules for pending values. Those for shards are implied.
  void (*pending)(RuleSet&) = nullptr;
  /// How many arguments, from the first, take part in promotion; by default, the leading tensors.
  /// The others are parameters, which keep float32 precision beside half tensors.
  int promoted = 0;
  /// Refuses what else the op does not take. It is given the promoted dtype.
  void (*check)(const Call&, DType) = nullptr;
  /// Picks the formula where that depends on the arguments.
  Formula (*choose)(const Call&, DType) = nullptr;
  /// A number may stand for a tensor.
  bool takes_numbers = false;
  /// A number or a 0-d tensor in second place keeps float32 precision too.
  bool precise_factor = false;
  /// The result is contiguous, and does not follow the strides of the inputs.
  bool contiguous = false;
  /// For samples: the values of the op's string argument.
  std::vector<const char*> modes = {};
  /// Complex numbers give a real result.
  bool real_result = false;
};

/// Registers `aten::<signature> -> Tensor`.
OpBuilder define(Registry& registry, std::string_view signature, const Elementwise& op);
/// The same without a strategy, for the caller to give one.
OpBuilder define_kernel(Registry& registry, std::string_view signature, const Elementwise& op);
/// Registers a binary op for a tensor as `other`, and as `name.Scalar` for a number.
void define_pair(Registry& registry, std::string_view name, Elementwise op, std::string_view overload = ".Tensor");

/// `name(Tensor self)` and `name(Tensor self, Tensor other)`
std::string unary(std::string_view name);
std::string binary(std::string_view name);

/// Refuses a promoted dtype that `types` excludes.
void check_types(Types types, DType dtype);
/// Refuses a number that overflows `dtype`. As in ATen, a negative one may wrap into uint8.
void check_fits(const Call& call, Arg arg, DType dtype);
/// The strides that ATen gives a new tensor of `shape` that is computed element by element from `inputs`.
Shape strides_following(const Shape& shape, const Tensors& inputs);

// Common values of `Elementwise::pending`.
/// The result never falls as the first argument rises, and cannot wrap.
void rises(RuleSet& r);
/// The same for each tensor on its own.
void rises_in_each(RuleSet& r);
/// A rising function that has no value below some bound. Only the pieces of a minimum all stay above it.
void rises_from_a_bound(RuleSet& r);
/// The result never rises as the first argument rises, and cannot wrap.
void falls(RuleSet& r);
void linear_in_first(RuleSet& r);

}  // namespace shardsim::ops::math
