// Transcendental functions, signs and rounding.
#include <cmath>
#include <complex>

#include "ops/math/elementwise_kernel.hpp"
#include "ops/math/groups.hpp"
#include "ops/math/log_add_exp.hpp"
#include "ops/math/vector_math.hpp"

namespace shardsim::ops::math {
namespace {

template <double (*Function)(double)>
void define_function(Registry& registry, std::string_view name, void (*pending)(RuleSet&) = nullptr) {
  define(registry, unary(name), {in_double([](double x) { return Function(x); }), Types::to_float, pending});
}

/// `lgamma` itself writes a global, so threads cannot share it.
double log_gamma(double x) {
  int sign = 0;
  return lgamma_r(x, &sign);
}

double x_log_y(double x, double y) { return x == 0 && !std::isnan(y) ? 0 : x * std::log(y); }

void register_transcendentals(Registry& registry) {
  define(registry, unary("exp"),
         {on_floats([](auto x) { return exp_of(x); }) | on_complex([](std::complex<double> z) { return std::exp(z); }),
          Types::to_float, rises});
  define(registry, unary("tanh"), {on_floats([](auto x) { return tanh_of(x); }), Types::to_float, rises});
  define_function<::exp2>(registry, "exp2", rises);
  define_function<::expm1>(registry, "expm1", rises);
  define_function<::log>(registry, "log", rises_from_a_bound);
  define_function<::log2>(registry, "log2", rises_from_a_bound);
  define_function<::log10>(registry, "log10", rises_from_a_bound);
  define_function<::log1p>(registry, "log1p", rises_from_a_bound);
  define_function<::sin>(registry, "sin");
  define_function<::cos>(registry, "cos");
  define_function<::tan>(registry, "tan");
  define_function<::asin>(registry, "asin");
  define_function<::acos>(registry, "acos");
  define_function<::atan>(registry, "atan", rises);
  define_function<::sinh>(registry, "sinh", rises);
  define_function<::cosh>(registry, "cosh");
  define_function<::asinh>(registry, "asinh", rises);
  define_function<::acosh>(registry, "acosh", rises_from_a_bound);
  define_function<::atanh>(registry, "atanh");
  define_function<::erf>(registry, "erf", rises);
  define_function<::erfc>(registry, "erfc", falls);
  define_function<log_gamma>(registry, "lgamma");

  define(registry, binary("atan2"), {in_double([](double y, double x) { return std::atan2(y, x); }), Types::to_float});
  define(registry, binary("hypot"), {in_double([](double x, double y) { return std::hypot(x, y); }), Types::floats});
  define(registry, binary("logaddexp"),
         {in_double([](double a, double b) { return log_add_exp(a, b); }), Types::floats, rises_in_each});
  const Elementwise xlogy = {
      .formula = in_double([](double x, double y) { return x_log_y(x, y); }), .types = Types::to_float, .promoted = 2};
  define(registry, binary("xlogy.Tensor"), xlogy);
  define(registry, "xlogy.Scalar_Self(Scalar self, Tensor other)", xlogy);
  define(registry, "xlogy.Scalar_Other(Tensor self, Scalar other)", xlogy);
}

constexpr Formula kSameInteger = on_integers([](int64_t x) { return x; });

template <double (*Function)(double)>
void define_rounding(Registry& registry, std::string_view name) {
  define(registry, unary(name),
         {in_double([](double x) { return Function(x); }) | kSameInteger, Types::numbers, rises});
}

constexpr Formula kRoundToDecimals = on_floats([](auto x, auto decimals) {
  // A negative power of ten would be inexact.
  const auto scale = static_cast<decltype(x)>(std::pow(10.0, std::fabs(decimals)));
  return decimals < 0 ? std::nearbyint(x / scale) * scale : std::nearbyint(x * scale) / scale;
});

/// Fills in the replacements that a call of `nan_to_num` leaves out.
Call with_replacements(Call call) {
  const DType dtype = call.tensor("self").dtype();
  if (!call.has("nan")) call = call.with("nan", 0.0);
  if (!call.has("posinf")) call = call.with("posinf", highest_value(dtype));
  if (!call.has("neginf")) call = call.with("neginf", lowest_value(dtype));
  return call;
}

/// No pending value passes: the op is there for NaN, which hides the other pieces of its element.
void define_nan_to_num(Registry& registry) {
  const Elementwise op = {in_double([](double x, double nan, double above, double below) {
                            if (std::isinf(x)) return x > 0 ? above : below;
                            return std::isnan(x) ? nan : x;
                          }) |
                          kSameInteger};
  define(registry, "nan_to_num(Tensor self, float? nan=None, float? posinf=None, float? neginf=None)", op)
      .kernel([op](const Call& call) { return Tensors{elementwise_result(op, with_replacements(call))}; });
}

void register_rounding(Registry& registry) {
  define_rounding<::ceil>(registry, "ceil");
  define_rounding<::floor>(registry, "floor");
  define_rounding<::trunc>(registry, "trunc");
  define_rounding<::nearbyint>(registry, "round");
  define(registry, "round.decimals(Tensor self, *, int decimals)", {kRoundToDecimals, Types::floats, rises});
  define(registry, unary("frac"), {in_double([](double x) { return x - std::trunc(x); }), Types::floats});

  const Elementwise sign = {on_all([](auto x) { return (x > 0) - (x < 0); }), Types::any, rises};
  define(registry, unary("sign"), sign);
  define(registry, unary("sgn"), sign);
  define_pair(registry, "copysign",
              {in_double([](double x, double y) { return std::copysign(x, y); }), Types::to_float});
  define_nan_to_num(registry);
}

}  // namespace

void register_functions(Registry& registry) {
  register_transcendentals(registry);
  register_rounding(registry);
}

}  // namespace shardsim::ops::math
