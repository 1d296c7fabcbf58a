// Activation functions and their gradients.
#include <cmath>
#include <numbers>

#include "ops/math/elementwise.hpp"
#include "ops/math/groups.hpp"
#include "ops/math/vector_math.hpp"

namespace shardsim::ops::math {
namespace {

// The tanh form of GELU takes the normal distribution function to be sigmoid(kLinear x + kCubic x^3).
template <class T>
constexpr T kLinear = static_cast<T>(2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi);
template <class T>
constexpr T kCubic = static_cast<T>(0.044715 * kLinear<double>);
template <class T>
constexpr T kNormalPeak = static_cast<T>(std::numbers::inv_sqrtpi / std::numbers::sqrt2);

template <class T>
T approximate_cdf(T x) {
  return sigmoid_of(x * (kLinear<T> + kCubic<T> * x * x));
}

bool uses_tanh(const Call& call) { return call.string("approximate") == "tanh"; }

void check_approximation(const Call& call, DType /*dtype*/) {
  const std::string& form = call.string("approximate");
  if (form != "none" && form != "tanh") refuse("approximate must be 'none' or 'tanh', got '{}'", form);
}

Formula gelu(const Call& call, DType /*dtype*/) {
  if (uses_tanh(call)) return on_floats([](auto x) { return x * approximate_cdf(x); });
  return on_floats([](auto x) { return x * normal_cdf(x); });
}

Formula gelu_gradient(const Call& call, DType /*dtype*/) {
  if (uses_tanh(call)) {
    return on_floats([]<class T>(T grad, T x) {
      const T cdf = approximate_cdf(x);
      return grad * (cdf + x * cdf * (1 - cdf) * (kLinear<T> + 3 * kCubic<T> * x * x));
    });
  }
  return on_floats(
      []<class T>(T grad, T x) { return grad * (normal_cdf(x) + x * kNormalPeak<T> * exp_of(-x * x / 2)); });
}

Elementwise gelu_op(Formula (*choose)(const Call&, DType), void (*pending)(RuleSet&)) {
  return {.types = Types::floats,
          .pending = pending,
          .check = check_approximation,
          .choose = choose,
          .modes = {"none", "tanh"}};
}

double softplus(double x, double beta, double threshold) {
  return x * beta > threshold ? x : std::log1p(std::exp(x * beta)) / beta;
}

/// For an op that rises if all these parameters are positive.
void rises_if_positive(RuleSet& r, const std::vector<Arg>& parameters) {
  for (const Arg parameter : parameters) {
    const double value = r.call().real(parameter);
    if (!std::isfinite(value) || value <= 0) return;
  }
  rises(r);
}

void threshold_rules(RuleSet& r) {
  const DType dtype = r.outputs()[0].dtype();
  const auto as_element = [&](Arg number) { return r.call().scalar(number).cast(dtype).to_double(); };
  // A value above the threshold would lift small elements over larger ones.
  if (as_element("value") <= as_element("threshold")) rises(r);
}

void check_parameters(const Call& call, DType dtype) {
  for (int i = 1; i < static_cast<int>(call.arguments().size()); ++i) check_fits(call, i, dtype);
}

bool clamps(const Call& call) { return call.has("eps") && call.real("eps") >= 0; }

Formula logit(const Call& call, DType /*dtype*/) {
  if (!clamps(call)) return on_floats([](auto x) { return std::log(x / (1 - x)); });
  return on_floats([](auto x, auto eps) {
    const auto inside = x < eps ? eps : x > 1 - eps ? 1 - eps : x;
    return std::log(inside / (1 - inside));
  });
}

Formula logit_gradient(const Call& call, DType /*dtype*/) {
  if (!clamps(call)) return on_floats([](auto grad, auto x) { return x < 0 || x > 1 ? NAN : grad / (x * (1 - x)); });
  return on_floats([](auto grad, auto x, auto eps) { return x < eps || x > 1 - eps ? 0 : grad / (x * (1 - x)); });
}

void register_forward(Registry& registry) {
  define(registry, "logit(Tensor self, float? eps=None)", {.types = Types::to_float, .choose = logit});
  define(registry, unary("log_sigmoid"),
         {in_double([](double x) { return smaller(x, 0.0) - std::log1p(std::exp(-std::fabs(x))); }), Types::floats,
          rises});
  define(registry, unary("relu"), {on_all([](auto x) { return x < 0 ? 0 : x; }), Types::numbers, rises});
  define(registry, unary("sigmoid"), {on_floats([](auto x) { return sigmoid_of(x); }), Types::to_float, rises});
  define(registry, unary("silu"), {on_floats([](auto x) { return x / (1 + exp_of(-x)); }), Types::floats});
  define(registry, unary("mish"),
         {in_double([](double x) { return x * std::tanh(std::log1p(std::exp(x))); }), Types::floats});
  define(registry, unary("hardsigmoid"),
         {in_double([](double x) { return smaller(larger(x + 3, 0.0), 6.0) / 6; }), Types::floats, rises});
  define(registry, "gelu(Tensor self, *, str approximate=\"none\")", gelu_op(gelu, nullptr));
  define(registry, "leaky_relu(Tensor self, Scalar negative_slope=0.01)",
         {on_floats([](auto x, auto slope) { return x > 0 ? x : x * slope; }), Types::floats,
          [](RuleSet& r) { rises_if_positive(r, {"negative_slope"}); }});
  define(registry, "elu(Tensor self, Scalar alpha=1, Scalar scale=1, Scalar input_scale=1)",
         {in_double([](double x, double alpha, double scale, double input_scale) {
            return scale * (x > 0 ? x : alpha * std::expm1(x * input_scale));
          }),
          Types::floats, [](RuleSet& r) {
            rises_if_positive(r, {"alpha", "scale", "input_scale"});
          }});
  // It steps down at the threshold, so no pending extreme passes.
  define(registry, "softplus(Tensor self, Scalar beta=1, Scalar threshold=20)",
         {in_double([](double x, double beta, double limit) { return softplus(x, beta, limit); }), Types::floats});
  define(registry, "threshold(Tensor self, Scalar threshold, Scalar value)",
         {.formula = on_all([](auto x, auto threshold, auto value) { return x <= threshold ? value : x; }),
          .types = Types::numbers,
          .pending = threshold_rules,
          .check = check_parameters});
}

void register_gradients(Registry& registry) {
  define(registry, "logit_backward(Tensor grad_output, Tensor self, float? eps=None)",
         {.types = Types::floats, .choose = logit_gradient});
  define(registry, "sigmoid_backward(Tensor grad_output, Tensor output)",
         {on_floats([](auto grad, auto y) { return grad * (1 - y) * y; }), Types::floats, linear_in_first});
  define(registry, "tanh_backward(Tensor grad_output, Tensor output)",
         {on_floats([](auto grad, auto y) { return grad * (1 - y * y); }), Types::floats, linear_in_first});
  define(registry, "silu_backward(Tensor grad_output, Tensor self)",
         {on_floats([](auto grad, auto x) {
            const auto gate = sigmoid_of(x);
            return grad * gate * (1 + x * (1 - gate));
          }),
          Types::floats, linear_in_first});
  define(registry, "gelu_backward(Tensor grad_output, Tensor self, *, str approximate=\"none\")",
         gelu_op(gelu_gradient, linear_in_first));
  define(registry, "threshold_backward(Tensor grad_output, Tensor self, Scalar threshold)",
         {.formula = on_all([](auto grad, auto x, auto threshold) { return x <= threshold ? 0 : grad; }),
          .types = Types::numbers,
          .pending = [](RuleSet& r) { r.moves({"grad_output"}, 0); },
          .check = check_parameters});
  define(registry, "native_dropout_backward(Tensor grad_output, Tensor mask, float scale)",
         {on_floats([](auto grad, auto mask, auto scale) { return grad * mask * scale; }), Types::to_float,
          [](RuleSet& r) {
            if (std::isfinite(r.call().real("scale"))) linear_in_first(r);
          }});
}

}  // namespace

void register_activations(Registry& registry) {
  register_forward(registry);
  register_gradients(registry);
}

}  // namespace shardsim::ops::math
