#include <algorithm>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "ops/families.hpp"
#include "tensor/function_ref.hpp"

// ATen's relatives of the built-in ops. Their schemas follow from those of their bases, so the tables here
// hold only which relatives exist, and where their names are irregular.

namespace shardsim::ops {
namespace {

constexpr std::string_view kInPlaceAndOut =
    "abs acos acosh add addcdiv addcmul addmm asin asinh atan atan2 atanh baddbmm bitwise_and bitwise_not bitwise_or "
    "bitwise_xor ceil clamp clamp_max clamp_min copysign cos cosh cumprod cumsum div elu eq erf erfc exp exp2 expm1 "
    "floor floor_divide fmod frac ge gelu gt hardsigmoid hardtanh hypot index_add index_fill index_put le leaky_relu "
    "lerp lgamma log log10 log1p log2 logical_and logical_not logical_or logical_xor logit lt masked_fill mish mul "
    "nan_to_num ne neg pow reciprocal relu remainder round rsqrt scatter scatter_add scatter_reduce sgn sigmoid sign "
    "silu sin sinh sqrt sub tan tanh threshold tril triu trunc xlogy";

constexpr std::string_view kInPlaceOnly = "detach squeeze t transpose unsqueeze";

constexpr std::string_view kOutOnly =
    "_log_softmax _log_softmax_backward_data _native_batch_norm_legit _softmax _softmax_backward_data _unsafe_view "
    "all amax amin any argmax argmin avg_pool2d avg_pool2d_backward bmm bucketize cat clone constant_pad_nd "
    "convolution convolution_backward copy_ dot embedding embedding_dense_backward fill_ flip fmax fmin gather "
    "gelu_backward index index_select isinf isnan linalg_vector_norm logaddexp logsumexp max max_pool2d_with_indices "
    "max_pool2d_with_indices_backward maximum mean min minimum mm nansum native_batch_norm native_batch_norm_backward "
    "native_dropout_backward native_group_norm native_layer_norm native_layer_norm_backward nll_loss_backward "
    "nll_loss_forward nonzero prod repeat roll rsub select_backward select_scatter sigmoid_backward silu_backward "
    "slice_backward slice_scatter softplus sort stack std sum tanh_backward threshold_backward topk var var_mean "
    "where zero_ _adaptive_avg_pool2d _adaptive_avg_pool2d_backward _conj_physical _scaled_mm adaptive_avg_pool2d "
    "angle col2im complex conj_physical cummax cummin histc im2col lift_fresh_copy log_sigmoid log_sigmoid_backward "
    "log_sigmoid_forward logcumsumexp logit_backward max_pool2d_backward median nanmean nanmedian polar signbit "
    "unfold_backward";

constexpr std::string_view kUnaryForeach =
    "abs acos asin atan ceil cos cosh erf erfc exp expm1 floor frac lgamma log log10 log1p log2 neg reciprocal round "
    "rsqrt sigmoid sign sin sinh sqrt tan tanh trunc";

/// What sets the relatives of some overloads apart. By default the in-place overload is named as its base, and the
/// `out=` overload is `out` or `<overload>_out`, with one argument `out` or several `out0`, `out1`.
struct Irregular {
  std::string_view bases;
  std::string_view overload;
  std::string_view outputs = {};
};

constexpr std::string_view kNone = "-";

constexpr Irregular kIrregularInPlace[] = {
    {"floor_divide.default pow.Tensor_Tensor", "Tensor"},
    {"pow.Tensor_Scalar", "Scalar"},
    {"transpose.int", "default"},
    {"pow.Scalar", kNone},
};

constexpr Irregular kIrregularOut[] = {
    {"add.Tensor all.dim any.dim copysign.Tensor div.Tensor max.other mean.dim min.other mul.Tensor std.dim "
     "sub.Tensor var.dim",
     "out"},
    {"avg_pool2d_backward.default gelu_backward.default max_pool2d_with_indices_backward.default "
     "nll_loss_backward.default sigmoid_backward.default silu_backward.default tanh_backward.default "
     "threshold_backward.default log_sigmoid_backward.default logit_backward.default",
     "grad_input", "grad_input"},
    {"_softmax_backward_data.default", "out", "grad_input"},
    {"_native_batch_norm_legit.default native_batch_norm.default", "out", "out save_mean save_invstd"},
    {"_native_batch_norm_legit.no_stats", "no_stats_out", "out save_mean save_invstd"},
    {"all.default any.default", "all_out"},
    {"cummax.default cummin.default", "out", "values indices"},
    {"median.dim nanmedian.dim", "dim_values", "values indices"},
    {"log_sigmoid_forward.default", "output", "output buffer"},
    {"div.Tensor_mode", "out_mode"},
    {"div.Scalar_mode", "Scalar_mode_out"},
    {"max.default min.default", "unary_out"},
    {"max.dim", "dim_max", "max max_values"},
    {"min.dim", "dim_min", "min min_indices"},
    {"max_pool2d_with_indices.default", "out", "out indices"},
    {"mean.default", "dtype_out"},
    {"nll_loss_forward.default", "output", "output total_weight"},
    {"prod.dim_int", "int_out"},
    {"sort.default topk.default", "values", "values indices"},
    {"sort.stable", "values_stable", "values indices"},
    {"sum.dim_IntList", "IntList_out"},
    {"xlogy.Tensor", "OutTensor"},
    {"xlogy.Scalar_Self", "OutScalar_Self"},
    {"xlogy.Scalar_Other", "OutScalar_Other"},
    {"std.default var.default var_mean.default var_mean.dim where.Scalar where.ScalarOther where.ScalarSelf", kNone},
};

/// Foreach overloads: the arguments after `Tensor[] self`.
struct Foreach {
  std::string_view names;
  std::string_view overload;
  std::string_view arguments;
  bool in_place_too = true;
};

constexpr Foreach kForeach[] = {
    {kUnaryForeach, "default", ""},
    {"add sub", "List", ", Tensor[] other, *, Scalar alpha=1"},
    {"add", "Tensor", ", Tensor other, *, Scalar alpha=1"},
    {"clamp_max clamp_min div maximum minimum mul", "List", ", Tensor[] other"},
    {"div mul", "Tensor", ", Tensor other"},
    {"add clamp_max clamp_min div mul sub", "Scalar", ", Scalar scalar"},
    {"add clamp_max clamp_min div mul sub", "ScalarList", ", Scalar[] scalars"},
    {"addcdiv addcmul", "Scalar", ", Tensor[] tensor1, Tensor[] tensor2, Scalar value=1"},
    {"addcdiv addcmul", "ScalarList", ", Tensor[] tensor1, Tensor[] tensor2, Scalar[] scalars"},
    {"lerp", "List", ", Tensor[] tensors1, Tensor[] weights"},
    {"lerp", "Scalar", ", Tensor[] tensors1, Scalar weight"},
    {"lerp", "ScalarList", ", Tensor[] tensors1, Scalar[] weight"},
    {"pow", "List", ", Tensor[] exponent"},
    {"pow", "Scalar", ", Scalar exponent"},
    {"pow", "ScalarList", ", Scalar[] exponent"},
    {"clone", "default", ", *, MemoryFormat? memory_format=None", false},
    {"max", "default", "", false},
    {"mm", "default", ", Tensor[] mat2", false},
};

std::vector<std::string_view> words(std::string_view text) {
  std::vector<std::string_view> found;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find(' ', start), text.size());
    found.push_back(text.substr(start, end - start));
    start = end + 1;
  }
  return found;
}

template <size_t N>
const Irregular* find_irregular(const Irregular (&table)[N], const Schema& base) {
  const std::string name = base.name + '.' + base.overload;
  for (const Irregular& entry : table) {
    if (entry.bases.find(name) == std::string_view::npos) continue;
    for (const std::string_view word : words(entry.bases)) {
      if (word == name) return &entry;
    }
  }
  return nullptr;
}

std::string head(std::string_view name, std::string_view overload) {
  return overload == "default" ? fmt::format("aten::{}(", name) : fmt::format("aten::{}.{}(", name, overload);
}

std::string_view argument_text(const Schema& schema) {
  const std::string_view text = schema.text;
  const size_t start = text.find('(') + 1;
  return text.substr(start, text.rfind(") ->") - start);
}

/// The arguments from the first one's name on, which leaves its type to the caller.
std::string_view after_first_type(const Schema& schema) {
  const std::string_view text = argument_text(schema);
  return text.substr(text.find(' '));
}

void declare_in_place(Registry& registry, const Schema& base) {
  const Irregular* irregular = find_irregular(kIrregularInPlace, base);
  const std::string_view overload = irregular ? irregular->overload : base.overload;
  if (overload == kNone || base.arguments[0].type != Parameter::Type::tensor) return;
  registry.declare(
      fmt::format("{}Tensor(a!){}) -> Tensor(a!)", head(base.name + '_', overload), after_first_type(base)));
}

/// The `out=` form of `copy_` is `copy.out`, and does not write `self`.
std::string out_family(std::string_view base) {
  return std::string(base.substr(0, base.size() - (base.ends_with('_') ? 1 : 0)));
}

void declare_out(Registry& registry, const Schema& base) {
  const Irregular* irregular = find_irregular(kIrregularOut, base);
  const std::string regular = base.overload == "default" ? "out" : base.overload + "_out";
  const std::string_view overload = irregular ? irregular->overload : regular;
  if (overload == kNone) return;

  const bool in_place = base.name.ends_with('_');
  std::string text = head(out_family(base.name), overload);
  text += in_place ? fmt::format("Tensor{}", after_first_type(base)) : std::string(argument_text(base));
  if (!base.arguments.back().keyword_only) text += ", *";

  const std::vector<std::string_view> names = words(irregular ? irregular->outputs : "");
  char alias = 'a';
  for (const Parameter& argument : base.arguments) {
    if (argument.written && !in_place) ++alias;
  }
  std::string results;
  for (size_t index = 0; index < base.results.size(); ++index, ++alias) {
    const std::string name = index < names.size()       ? std::string(names[index])
                             : base.results.size() == 1 ? "out"
                                                        : fmt::format("out{}", index);
    text += fmt::format(", Tensor({}!) {}", alias, name);
    results += fmt::format("{}Tensor({}!)", index > 0 ? ", " : "", alias);
  }
  registry.declare(text + ") -> " + (base.results.size() == 1 ? results : "(" + results + ")"));
}

void declare_foreach(Registry& registry, const Foreach& entry, std::string_view base, bool in_place) {
  const std::string start = head(fmt::format("_foreach_{}{}", base, in_place ? "_" : ""), entry.overload);
  registry.declare(in_place ? fmt::format("{}Tensor(a!)[] self{}) -> ()", start, entry.arguments)
                            : fmt::format("{}Tensor[] self{}) -> Tensor[]", start, entry.arguments));
}

using Declaration = std::function<void(Registry&)>;

Declaration for_each_base(std::string_view name, void (*declare)(Registry&, const Schema&)) {
  return [=](Registry& registry) {
    if (!registry.knows(name)) return;
    for (const Op* base : registry.overloads(name)) {
      const std::vector<Parameter>& arguments = base->schema.arguments;
      if (!arguments.back().written || !arguments.back().keyword_only) declare(registry, base->schema);
    }
  };
}

/// Calls `visit` with the name of a family, and with what declares some of its relatives.
void list_relatives(FunctionRef<void(std::string, Declaration)> visit) {
  for (const std::string_view names : {kInPlaceAndOut, kInPlaceOnly}) {
    for (const std::string_view name : words(names))
      visit(std::string(name) + '_', for_each_base(name, declare_in_place));
  }
  for (const std::string_view names : {kInPlaceAndOut, kOutOnly}) {
    for (const std::string_view name : words(names)) visit(out_family(name), for_each_base(name, declare_out));
  }
  for (const Foreach& entry : kForeach) {
    for (const std::string_view base : words(entry.names)) {
      const std::string family = "_foreach_" + std::string(base);
      visit(family, [&entry, base](Registry& registry) { declare_foreach(registry, entry, base, false); });
      if (!entry.in_place_too) continue;
      visit(family + '_', [&entry, base](Registry& registry) { declare_foreach(registry, entry, base, true); });
    }
  }
  visit("_foreach_pow", [](Registry& registry) {
    registry.declare("aten::_foreach_pow.ScalarAndTensor(Scalar self, Tensor[] exponent) -> Tensor[]");
  });
  visit("_native_batch_norm_legit_functional", [](Registry& registry) {
    registry.declare(
        "aten::_native_batch_norm_legit_functional(Tensor input, Tensor? weight, Tensor? bias, Tensor running_mean, "
        "Tensor running_var, bool training, float momentum, float eps) -> "
        "(Tensor, Tensor, Tensor, Tensor running_mean_out, Tensor running_var_out)");
  });
}

}  // namespace

void declare_relatives(Registry& registry) {
  list_relatives([&](const std::string& /*family*/, const Declaration& declare) { declare(registry); });
}

void declare_relatives_on_demand(Registry& registry) {
  list_relatives([&](std::string family, Declaration declare) {
    registry.declare_on_demand(std::move(family), std::move(declare));
  });
}

}  // namespace shardsim::ops
