// Ops that compare elements, combine truth values and bits, or pick one of their inputs.
#include <algorithm>
#include <cmath>

#include "ops/math/elementwise.hpp"
#include "ops/math/groups.hpp"
#include "ops/math/vector_math.hpp"

namespace shardsim::ops::math {
namespace {

/// For a test of elements. The answer has the elements' type, which keeps the loop vectorised.
template <class Test>
Elementwise predicate(Test /*test*/, void (*pending)(RuleSet&) = nullptr) {
  const auto answer = [](auto first, auto... rest) -> decltype(Test{}(first, rest...), decltype(first)()) {
    return Test{}(first, rest...) ? 1 : 0;
  };
  return {on_all(answer), Types::to_bool, pending};
}

/// For the larger or the smaller of two arguments. Where both are pending the same way, the choices merge.
template <Reduction Pick>
void pick_rules(RuleSet& r) {
  rises_in_each(r);
  if (r.call().tensors().size() == 2) r.passes(Pick, {0, 1});
}

/// For ops that pass over NaN: one NaN piece makes its element NaN, yet the other pieces would count.
template <void (*Rules)(RuleSet&)>
void unless_floating(RuleSet& r) {
  if (!is_floating(r.outputs()[0].dtype())) Rules(r);
}

/// On bool, `or` is the maximum and `and` the minimum.
template <void (*Rules)(RuleSet&)>
void if_all_bool(RuleSet& r) {
  bool all_bool = r.outputs()[0].dtype() == DType::boolean;
  for (const Tensor& tensor : r.call().tensors()) all_bool = all_bool && tensor.dtype() == DType::boolean;
  if (all_bool) Rules(r);
}
constexpr auto kOrRules = if_all_bool<pick_rules<Reduction::max>>;
constexpr auto kAndRules = if_all_bool<pick_rules<Reduction::min>>;

template <class Test>
Elementwise complex_predicate(Test test) {
  Elementwise op = predicate(test);
  op.formula = op.formula | on_complex(test);
  return op;
}

void register_tests(Registry& registry) {
  define_pair(registry, "eq", complex_predicate([](auto a, auto b) { return a == b; }));
  define_pair(registry, "ne", complex_predicate([](auto a, auto b) { return a != b; }));
  define(registry, unary("signbit"),
         {in_double([](double x) { return std::signbit(x); }) | on_integers([](int64_t x) { return x < 0; }),
          Types::to_bool});
  define_pair(registry, "lt", predicate([](auto a, auto b) { return a < b; }));
  define_pair(registry, "le", predicate([](auto a, auto b) { return a <= b; }));
  define_pair(registry, "gt", predicate([](auto a, auto b) { return a > b; }));
  define_pair(registry, "ge", predicate([](auto a, auto b) { return a >= b; }));
  define(registry, unary("isnan"), predicate([](auto x) { return std::isnan(x); }));
  define(registry, unary("isinf"), predicate([](auto x) { return std::isinf(x); }));
  define_kernel(registry, unary("isfinite"), predicate([](auto x) { return std::isfinite(x); }))
      .propagation([](const Query& query) { return propagate_elementwise(query); });
}

Formula inversion(const Call& /*call*/, DType dtype) {
  if (dtype == DType::boolean) return on_integers([](int64_t x) { return 1 - x; });
  return on_integers([](int64_t x) { return ~x; });
}

/// A bitwise op of two tensors that are pending by the same op. The rule is listed only where one of them is.
void pass_bits(RuleSet& r, Reduction reduction) {
  const auto shows_it = [&](const Placements& placements) {
    return std::find(placements.begin(), placements.end(), Placement::partial(reduction)) != placements.end();
  };
  const std::vector<Placements>& shown = r.query().placements;
  if (shown.size() == 2 && std::any_of(shown.begin(), shown.end(), shows_it)) r.passes(reduction, {0, 1});
}

void register_logic(Registry& registry) {
  define(registry, binary("logical_and"), predicate([](auto a, auto b) { return a != 0 && b != 0; }, kAndRules));
  define(registry, binary("logical_or"), predicate([](auto a, auto b) { return a != 0 || b != 0; }, kOrRules));
  define(registry, binary("logical_xor"), predicate([](auto a, auto b) { return (a != 0) != (b != 0); }));
  define(registry, unary("logical_not"), predicate([](auto x) { return x == 0; }, if_all_bool<falls>));
  define_pair(registry, "bitwise_and", {on_integers([](auto a, auto b) { return a & b; }), Types::bits, [](RuleSet& r) {
                                          kAndRules(r);
                                          pass_bits(r, Reduction::band);
                                        }});
  define_pair(registry, "bitwise_or", {on_integers([](auto a, auto b) { return a | b; }), Types::bits, [](RuleSet& r) {
                                         kOrRules(r);
                                         pass_bits(r, Reduction::bor);
                                       }});
  define_pair(registry, "bitwise_xor", {on_integers([](auto a, auto b) { return a ^ b; }), Types::bits, [](RuleSet& r) {
                                          pass_bits(r, Reduction::bxor);
                                        }});
  define(registry, unary("bitwise_not"), {.types = Types::bits, .pending = falls, .choose = inversion});
}

constexpr Formula kLarger = on_all([](auto a, auto b) { return larger(a, b); });
constexpr Formula kSmaller = on_all([](auto a, auto b) { return smaller(a, b); });
constexpr Formula kClamped = on_all([](auto x, auto low, auto high) { return smaller(larger(x, low), high); });

Formula clamping(const Call& call, DType /*dtype*/) {
  if (!call.has("max")) return kLarger;
  return call.has("min") ? kClamped : kSmaller;
}

void check_bounds(const Call& call, DType dtype) {
  if (!call.has("min") && !call.has("max")) refuse("min and max cannot both be None");
  for (const char* bound : {"min", "max"}) {
    if (call.has(bound)) check_fits(call, bound, dtype);
  }
}

void check_hardtanh(const Call& call, DType dtype) {
  for (const char* bound : {"min_val", "max_val"}) {
    if (dtype == DType::uint8 && call.integer(bound) < 0) {
      refuse("{} = {} does not fit in uint8", bound, to_string(call.scalar(bound)));
    }
    check_fits(call, bound, dtype);
  }
}

void define_clamp(Registry& registry, std::string_view signature, int arguments, void (*pending)(RuleSet&)) {
  define(registry, signature, {.pending = pending, .promoted = arguments, .check = check_bounds, .choose = clamping});
}

void register_bounds(Registry& registry) {
  for (const char* name : {"maximum", "max.other"}) {
    define(registry, binary(name), {kLarger, Types::any, pick_rules<Reduction::max>});
  }
  for (const char* name : {"minimum", "min.other"}) {
    define(registry, binary(name), {kSmaller, Types::any, pick_rules<Reduction::min>});
  }
  define(registry, binary("fmax"),
         {in_double([](double a, double b) { return std::fmax(a, b); }) | kLarger, Types::any,
          unless_floating<pick_rules<Reduction::max>>});
  define(registry, binary("fmin"),
         {in_double([](double a, double b) { return std::fmin(a, b); }) | kSmaller, Types::any,
          unless_floating<pick_rules<Reduction::min>>});

  define_clamp(registry, "clamp(Tensor self, Scalar? min=None, Scalar? max=None)", 3, rises);
  define_clamp(registry, "clamp.Tensor(Tensor self, Tensor? min=None, Tensor? max=None)", 3, rises_in_each);
  define_clamp(registry, "clamp_min(Tensor self, Scalar min)", 2, rises);
  define_clamp(registry, "clamp_min.Tensor(Tensor self, Tensor min)", 2, pick_rules<Reduction::max>);
  define_clamp(registry, "clamp_max(Tensor self, Scalar max)", 2, rises);
  define_clamp(registry, "clamp_max.Tensor(Tensor self, Tensor max)", 2, pick_rules<Reduction::min>);
  define(registry, "hardtanh(Tensor self, Scalar min_val=-1, Scalar max_val=1)",
         {.formula = kClamped, .types = Types::numbers, .pending = rises, .check = check_hardtanh});
}

/// Each result element is an element of `a` or of `b`, and either may be a number.
void choice_rules(RuleSet& r, Arg a, Arg b) {
  const Call& call = r.call();
  if (call.is_tensor(a) && call.is_tensor(b)) {
    r.moves({a, b});
  } else if (call.is_tensor(a)) {
    r.moves({a}, call.scalar(b));
  } else if (call.is_tensor(b)) {
    r.moves({b}, call.scalar(a));
  }
}

void check_mask(const Call& call, const char* name) {
  const DType dtype = call.tensor(name).dtype();
  if (dtype != DType::boolean) refuse("{} must be bool, got {}", name, to_string(dtype));
}

void check_where(const Call& call, DType dtype) {
  check_mask(call, "condition");
  if (is_floating(dtype)) return;
  check_fits(call, "self", dtype);
  check_fits(call, "other", dtype);
}

void check_masked_fill(const Call& call, DType dtype) {
  check_mask(call, "mask");
  check_fits(call, "value", dtype);
  if (call.is_tensor("value") && call.tensor("value").ndim() != 0) {
    refuse("value must be 0-d, got {}", describe(call.tensor("value")));
  }
}

void register_choices(Registry& registry) {
  const auto choose = []<class T>(T condition, T a, T b) { return condition != T{0} ? a : b; };
  const Elementwise where = {.formula = on_all(choose) | on_complex(choose),
                             .pending = [](RuleSet& r) { choice_rules(r, "self", "other"); },
                             .promoted = 3,
                             .check = check_where};
  define(registry, "where.self(Tensor condition, Tensor self, Tensor other)", where);
  define(registry, "where.ScalarSelf(Tensor condition, Scalar self, Tensor other)", where);
  define(registry, "where.ScalarOther(Tensor condition, Tensor self, Scalar other)", where);
  define(registry, "where.Scalar(Tensor condition, Scalar self, Scalar other)", where);

  const Elementwise fill = {.formula = on_all([](auto x, auto mask, auto value) { return mask != 0 ? value : x; }),
                            .pending = [](RuleSet& r) { choice_rules(r, "self", "value"); },
                            .promoted = 1,
                            .check = check_masked_fill,
                            .contiguous = true};
  define(registry, "masked_fill.Scalar(Tensor self, Tensor mask, Scalar value)", fill).writes_repeats();
  define(registry, "masked_fill.Tensor(Tensor self, Tensor mask, Tensor value)", fill).writes_repeats();
}

}  // namespace

void register_comparisons(Registry& registry) {
  register_tests(registry);
  register_logic(registry);
  register_bounds(registry);
  register_choices(registry);
}

}  // namespace shardsim::ops::math
