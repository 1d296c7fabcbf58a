// Sums, products, quotients and powers, element by element.
#include <cmath>
#include <complex>

#include "ops/math/elementwise_kernel.hpp"
#include "ops/math/groups.hpp"

namespace shardsim::ops::math {
namespace {

constexpr Formula kReciprocal = on_floats([](auto x) { return 1 / x; });
constexpr Formula kRoot = on_floats([](auto x) { return std::sqrt(x); });
constexpr Formula kInverseRoot = on_floats([](auto x) { return 1 / std::sqrt(x); });

/// `P(max)` and `P(min)` through an argument that is multiplied by `slope`.
void monotone(RuleSet& r, Arg arg, double slope) {
  if (!r.call().is_tensor(arg) || !std::isfinite(slope)) return;
  if (slope > 0) r.increasing(arg);
  if (slope < 0) r.decreasing(arg);
}

/// The value of a number once it is cast to the dtype that the op computes in.
double effective(const RuleSet& r, Arg number) {
  const DType dtype = r.outputs()[0].dtype();
  return r.call().scalar(number).cast(is_floating(dtype) ? compute_dtype(dtype) : dtype).to_double();
}

void weighted_sum_rules(RuleSet& r, double self_weight, double other_weight) {
  if (!std::isfinite(self_weight) || !std::isfinite(other_weight)) return;
  r.linear({"self", "other"});
  monotone(r, "self", self_weight);
  monotone(r, "other", other_weight);
}

void check_alpha(const Call& call, DType dtype) {
  const Scalar& alpha = call.scalar("alpha");
  if (alpha == Scalar(1)) return;
  if ((alpha.is_floating() && !is_floating(real_dtype(dtype))) ||
      (alpha.dtype() == DType::boolean && dtype != DType::boolean)) {
    refuse("alpha = {} does not suit a result of {}", to_string(alpha), to_string(dtype));
  }
  check_fits(call, "alpha", dtype);
}

void check_difference(const Call& call, DType dtype) {
  for (const char* name : {"self", "other"}) {
    const DType given = call.is_tensor(name) ? call.tensor(name).dtype() : call.scalar(name).dtype();
    if (given == DType::boolean) refuse("cannot subtract with bool {}; use logical_xor or logical_not", name);
  }
  check_alpha(call, dtype);
}

void define_sum(Registry& registry, std::string_view name, Elementwise op) {
  op.promoted = 2;
  define(registry, fmt::format("{}.Scalar(Tensor self, Scalar other, Scalar alpha=1)", name), op);
  op.takes_numbers = true;
  define(registry, fmt::format("{}.Tensor(Tensor self, Tensor other, *, Scalar alpha=1)", name), op);
}

void register_additions(Registry& registry) {
  define_sum(registry, "add",
             {.formula = in_any_ring([](auto a, auto b, auto alpha) { return a + alpha * b; }),
              .pending = [](RuleSet& r) { weighted_sum_rules(r, 1, effective(r, "alpha")); },
              .check = check_alpha});
  define_sum(registry, "sub",
             {.formula = in_any_ring([](auto a, auto b, auto alpha) { return a - alpha * b; }),
              .pending = [](RuleSet& r) { weighted_sum_rules(r, 1, -effective(r, "alpha")); },
              .check = check_difference});
  define_sum(registry, "rsub",
             {.formula = in_any_ring([](auto a, auto b, auto alpha) { return b - alpha * a; }),
              .pending = [](RuleSet& r) { weighted_sum_rules(r, -effective(r, "alpha"), 1); },
              .check = check_difference});
  define(registry, unary("neg"), {in_any_ring([](auto x) { return -x; }), Types::numbers, [](RuleSet& r) {
                                    r.linear({"self"}).decreasing("self");
                                  }});
  define(registry, unary("abs"),
         {.formula = on_floats([](auto x) { return std::fabs(x); }) | on_integers([](int64_t x) {
                       return x < 0 ? -static_cast<uint64_t>(x) : static_cast<uint64_t>(x);
                     }) |
                     on_complex([](std::complex<double> z) { return std::abs(z); }),
          .types = Types::numbers,
          .real_result = true});
}

/// Rules for an argument that is scaled by `factor`, whose sign is known if it is a number.
void scaled_rules(RuleSet& r, Arg arg, Arg factor) {
  if (!r.call().is_tensor(arg)) return;
  if (r.call().is_tensor(factor)) {
    r.linear({arg});
  } else if (const double slope = effective(r, factor); std::isfinite(slope)) {
    // Pieces of both signs, times infinity, would add up to NaN.
    r.linear({arg});
    monotone(r, arg, slope);
  }
}

void product_rules(RuleSet& r) {
  scaled_rules(r, "self", "other");
  scaled_rules(r, "other", "self");
}

void check_value(const Call& call, DType dtype) {
  check_fits(call, "value", is_floating(dtype) ? compute_dtype(dtype) : dtype);
}

void check_addcdiv(const Call& call, DType dtype) {
  const DType numerator = call.tensor("tensor1").dtype();
  const DType denominator = call.tensor("tensor2").dtype();
  if (!is_floating(numerator) && !is_floating(denominator)) {
    refuse("tensor1 or tensor2 must be floating, got {} and {}", to_string(numerator), to_string(denominator));
  }
  check_value(call, dtype);
}

void check_lerp(const Call& call, DType /*promoted*/) {
  const auto check_same = [&](const char* name) {
    const DType want = call.tensor("self").dtype();
    const DType got = call.tensor(name).dtype();
    if (got != want) refuse("{} must be {} as self is, got {}", name, to_string(want), to_string(got));
  };
  check_same("end");
  if (call.is_tensor("weight") && call.tensor("weight").ndim() > 0) check_same("weight");
}

/// `P(sum)` on `self` and one more argument, unless the number that scales them is not finite.
void linear_with_self(RuleSet& r, Arg arg, Arg scale) {
  if (r.call().is_tensor(scale) || std::isfinite(effective(r, scale))) r.linear({"self", arg});
}

void register_multiplications(Registry& registry) {
  define_pair(registry, "mul",
              {.formula = in_any_ring([](auto a, auto b) { return a * b; }),
               .pending = product_rules,
               .takes_numbers = true,
               .precise_factor = true});
  define(registry, "addcmul(Tensor self, Tensor tensor1, Tensor tensor2, *, Scalar value=1)",
         {.formula = wrapping([](auto x, auto a, auto b, auto value) { return x + value * a * b; }),
          .types = Types::numbers,
          .pending =
              [](RuleSet& r) {
                linear_with_self(r, "tensor1", "value");
                linear_with_self(r, "tensor2", "value");
              },
          .check = check_value});
  define(registry, "addcdiv(Tensor self, Tensor tensor1, Tensor tensor2, *, Scalar value=1)",
         {.formula = on_floats([](auto x, auto a, auto b, auto value) { return x + value * a / b; }),
          .types = Types::to_float,
          .pending = [](RuleSet& r) { linear_with_self(r, "tensor1", "value"); },
          .check = check_addcdiv});

  // Measured from the nearer end, so that weights 0 and 1 give the ends exactly.
  const Elementwise lerp = {.formula = on_floats([](auto from, auto to, auto weight) {
                              const auto span = to - from;
                              return std::fabs(weight) < 0.5F ? from + weight * span : to - (1 - weight) * span;
                            }),
                            .types = Types::floats,
                            .pending = [](RuleSet& r) { linear_with_self(r, "end", "weight"); },
                            .check = check_lerp};
  define(registry, "lerp.Scalar(Tensor self, Tensor end, Scalar weight)", lerp);
  define(registry, "lerp.Tensor(Tensor self, Tensor end, Tensor weight)", lerp);
}

/// The remainder with the sign of `a`.
int64_t truncated_rest(int64_t a, int64_t b) {
  if (b == 0) refuse("integer division of {} by zero", a);
  return b == -1 ? 0 : a % b;
}

/// Whether the quotient is negative and not whole, so that flooring and truncating it differ.
template <class T>
bool floor_differs(T rest, T b) {
  return rest != 0 && (rest < 0) != (b < 0);
}

/// The remainder with the sign of `b`, from that with the sign of `a`.
template <class T>
T floored_rest(T rest, T b) {
  return floor_differs(rest, b) ? rest + b : rest;
}

int64_t truncated_quotient(int64_t a, int64_t b) {
  const int64_t whole = a - truncated_rest(a, b);
  // The lowest integer has no opposite, and wraps.
  return b == -1 ? static_cast<int64_t>(-static_cast<uint64_t>(a)) : whole / b;
}

/// Goes by the exact remainder, since a / b may round up to a whole number.
double floored_quotient(double a, double b) {
  if (b == 0) return a / b;
  const double rest = std::fmod(a, b);
  const double whole = std::round((a - rest) / b) - (floor_differs(rest, b) ? 1 : 0);
  return whole == 0 ? std::copysign(0.0, a / b) : whole;
}

constexpr Formula kFloorDivision =
    in_double([](double a, double b) { return floored_quotient(a, b); }) | on_integers([](int64_t a, int64_t b) {
      return truncated_quotient(a, b) - (floor_differs(truncated_rest(a, b), b) ? 1 : 0);
    });
constexpr Formula kTruncatedDivision = on_floats([](auto a, auto b) { return std::trunc(a / b); }) |
                                       on_integers([](int64_t a, int64_t b) { return truncated_quotient(a, b); });

void quotient_rules(RuleSet& r) {
  if (r.call().is_tensor("other") || effective(r, "other") != 0) scaled_rules(r, "self", "other");
}

Elementwise division(Formula formula, Types types, void (*pending)(RuleSet&) = nullptr) {
  return {.formula = formula, .types = types, .pending = pending, .takes_numbers = true, .precise_factor = true};
}

Elementwise true_division() {
  const auto quotient = [](auto a, auto b) { return a / b; };
  return division(on_floats(quotient) | on_complex(quotient), Types::to_float, quotient_rules);
}

Elementwise division_by_mode(const Call& call) {
  if (!call.has("rounding_mode")) return true_division();
  const std::string& mode = call.string("rounding_mode");
  if (mode != "floor" && mode != "trunc") refuse("rounding_mode must be None, 'trunc' or 'floor', got '{}'", mode);
  return division(mode == "floor" ? kFloorDivision : kTruncatedDivision, Types::numbers);
}

void define_division_by_mode(Registry& registry, std::string_view signature, bool takes_numbers) {
  const auto pending = [](RuleSet& r) {
    if (!r.call().has("rounding_mode")) quotient_rules(r);
  };
  const auto described = [](const Call& call) {
    Elementwise op = division_by_mode(call);
    op.promoted = 2;
    return op;
  };
  define(registry, signature, {.pending = pending, .takes_numbers = takes_numbers, .modes = {"floor", "trunc"}})
      .shapes([=](const Call& call) { return Tensors{elementwise_meta(described(call), call)}; })
      .kernel([=](const Call& call) { return Tensors{elementwise_result(described(call), call)}; });
}

void register_divisions(Registry& registry) {
  define_pair(registry, "div", true_division());
  define_division_by_mode(registry, "div.Tensor_mode(Tensor self, Tensor other, *, str? rounding_mode)", true);
  define_division_by_mode(registry, "div.Scalar_mode(Tensor self, Scalar other, *, str? rounding_mode)", false);
  define_pair(registry, "floor_divide", division(kFloorDivision, Types::numbers), "");
  define_pair(registry, "fmod",
              {.formula = in_double([](double a, double b) { return std::fmod(a, b); }) |
                          on_integers([](int64_t a, int64_t b) { return truncated_rest(a, b); }),
               .types = Types::numbers,
               .takes_numbers = true});
  define_pair(registry, "remainder",
              {.formula = in_double([](double a, double b) { return floored_rest(std::fmod(a, b), b); }) |
                          on_integers([](int64_t a, int64_t b) { return floored_rest(truncated_rest(a, b), b); }),
               .types = Types::numbers,
               .takes_numbers = true});
  define(registry, unary("reciprocal"), {kReciprocal, Types::to_float});
}

/// Wraps. A negative exponent gives the truncated fraction.
uint64_t integer_power(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  uint64_t power = 1;
  auto square = static_cast<uint64_t>(base);
  for (auto bits = static_cast<uint64_t>(exponent); bits != 0; bits >>= 1, square *= square) {
    if ((bits & 1) != 0) power *= square;
  }
  return power;
}

constexpr Formula kPower = in_double([](double a, double b) { return std::pow(a, b); }) |
                           on_integers([](int64_t a, int64_t b) { return integer_power(a, b); });

/// Common exponents need no call of `pow`. ATen's roots also differ from it at -0 and -inf, but for float16.
Formula power_by_exponent(const Call& call, DType dtype) {
  if (!is_floating(dtype) || dtype == DType::float16) return kPower;
  const double exponent = call.real("exponent");
  if (exponent == 1) return on_floats([](auto x) { return x; });
  if (exponent == 2) return on_floats([](auto x) { return x * x; });
  if (exponent == 3) return on_floats([](auto x) { return x * x * x; });
  if (exponent == -1) return kReciprocal;
  if (exponent == 0.5) return kRoot;
  return exponent == -0.5 ? kInverseRoot : kPower;
}

void check_exponent(const Call& call, DType dtype) {
  if (!is_floating(dtype) && call.real("exponent") < 0) {
    refuse("cannot raise integers to the negative power {}", call.integer("exponent"));
  }
  check_fits(call, "exponent", dtype == DType::float32 ? DType::float64 : dtype);
}

void register_powers(Registry& registry) {
  define(registry, "pow.Tensor_Tensor(Tensor self, Tensor exponent)", {kPower, Types::numbers});
  define(registry, "pow.Tensor_Scalar(Tensor self, Scalar exponent)",
         {.promoted = 2, .check = check_exponent, .choose = power_by_exponent});
  define(registry, "pow.Scalar(Scalar self, Tensor exponent)",
         {.formula = kPower, .types = Types::numbers, .promoted = 2, .contiguous = true});
  define(registry, unary("sqrt"), {kRoot, Types::to_float, rises_from_a_bound});
  define(registry, unary("rsqrt"), {kInverseRoot, Types::to_float});
}

}  // namespace

void register_arithmetic(Registry& registry) {
  register_additions(registry);
  register_multiplications(registry);
  register_divisions(registry);
  register_powers(registry);
}

}  // namespace shardsim::ops::math
