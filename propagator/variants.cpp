#include "propagator/variants.hpp"

#include <algorithm>

namespace shardsim {
namespace {

using Parameters = std::vector<Parameter>;

constexpr std::string_view kForeach = "_foreach_";
constexpr std::string_view kFunctional = "_functional";

bool is_tensor(const Parameter& parameter) { return parameter.type == Parameter::Type::tensor; }
bool is_written(const Parameter& parameter) { return parameter.written; }

size_t count(const Parameters& parameters, bool (*test)(const Parameter&)) {
  return static_cast<size_t>(std::count_if(parameters.begin(), parameters.end(), test));
}

bool is_list_op(const std::string& name) {
  return name.starts_with(kForeach) || name.starts_with("_amp_foreach_") || name.starts_with("_fused_");
}

/// Whether the variant's first `length` arguments are the base's, write marks aside.
bool same_arguments(const Schema& variant, size_t length, const Schema& base) {
  const auto same = [](const Parameter& a, const Parameter& b) {
    return a.name == b.name && a.type == b.type && a.list == b.list && a.optional == b.optional &&
           a.optional_items == b.optional_items && a.keyword_only == b.keyword_only;
  };
  return length == base.arguments.size() &&
         std::equal(base.arguments.begin(), base.arguments.end(), variant.arguments.begin(), same);
}

bool returns_tensors(const Schema& schema) { return count(schema.results, is_tensor) == schema.results.size(); }

bool is_in_place_of(const Schema& variant, const Schema& base) {
  const size_t written = count(variant.arguments, is_written);
  return count(base.arguments, is_written) == 0 && same_arguments(variant, variant.arguments.size(), base) &&
         returns_tensors(base) && variant.results.size() == base.results.size() && written > 0 &&
         written <= base.results.size();
}

bool is_out_of(const Schema& variant, const Schema& base) {
  const size_t outs = count(variant.arguments, is_out_argument);
  if (base.name.ends_with(kFunctional) || !returns_tensors(base) || outs != base.results.size() ||
      !same_arguments(variant, variant.arguments.size() - outs, base)) {
    return false;
  }
  return std::equal(
      base.results.rbegin(), base.results.rend(), variant.arguments.rbegin(),
      [](const Parameter& result, const Parameter& out) { return is_out_argument(out) && out.list == result.list; });
}

bool is_functional_of(const Schema& variant, const Op& base) {
  size_t written = 0;
  for (size_t position = 0; position < base.schema.arguments.size(); ++position) {
    if (writes_argument(base, position)) ++written;
  }
  // A written argument that the base returns is among its results already.
  const size_t own_results = base.schema.results.size() - count(base.schema.results, is_written);
  return written > 0 && count(variant.arguments, is_written) == 0 &&
         same_arguments(variant, variant.arguments.size(), base.schema) &&
         variant.results.size() == own_results + written;
}

/// Foreach ops name their arguments in the plural, and pass by position some that the base takes by keyword.
int foreach_position(const Schema& variant, size_t position, const Schema& base) {
  const Parameter& parameter = variant.arguments[position];
  if (parameter.keyword_only) return base.find(parameter.name);
  return position < base.arguments.size() ? static_cast<int>(position) : -1;
}

bool is_foreach_of(const Schema& variant, const Schema& base) {
  if (base.results.size() != 1 || !is_tensor(base.results[0]) || base.results[0].list) return false;
  const bool in_place = variant.name.ends_with('_');
  if (count(variant.arguments, is_written) != (in_place ? 1 : 0)) return false;
  std::vector<bool> given(base.arguments.size());
  bool spreads = false;
  for (size_t position = 0; position < variant.arguments.size(); ++position) {
    const int target = foreach_position(variant, position, base);
    if (target < 0) return false;
    const Parameter& from = variant.arguments[position];
    const Parameter& to = base.arguments[static_cast<size_t>(target)];
    if (from.type != to.type || (to.list && !from.list) || (from.optional && !to.optional)) return false;
    if (from.written && (!from.list || to.list)) return false;
    spreads = spreads || from.list != to.list;
    given[static_cast<size_t>(target)] = true;
  }
  for (size_t position = 0; position < given.size(); ++position) {
    if (!given[position] && !base.arguments[position].default_value) return false;
  }
  return spreads;
}

}  // namespace

std::vector<Kinship> possible_kinships(const Schema& variant) {
  const std::string& name = variant.name;
  const std::string stem = name.ends_with('_') ? name.substr(0, name.size() - 1) : name;
  if (name.starts_with(kForeach)) {
    if (variant.space != "aten" || count(variant.arguments, is_out_argument) > 0) return {};
    return {{Origin::foreach, stem.substr(std::min(stem.size(), kForeach.size()))},
            {Origin::foreach, name.substr(kForeach.size())}};
  }
  if (count(variant.arguments, is_out_argument) > 0) return {{Origin::out, name}, {Origin::out, name + '_'}};
  if (name.ends_with(kFunctional)) {
    const std::string base = name.substr(0, name.size() - kFunctional.size());
    return {{Origin::functional, base}, {Origin::functional, base + '_'}};
  }
  if (name.ends_with('_')) return {{Origin::inplace, stem}};
  return {};
}

bool is_variant_of(const Schema& variant, Origin origin, const Op& base) {
  if (base.base != nullptr || is_list_op(base.schema.name) || count(base.schema.arguments, is_out_argument) > 0) {
    return false;
  }
  switch (origin) {
    case Origin::inplace:
      return is_in_place_of(variant, base.schema);
    case Origin::out:
      return is_out_of(variant, base.schema);
    case Origin::functional:
      return is_functional_of(variant, base);
    case Origin::foreach:
      return is_foreach_of(variant, base.schema);
    default:
      return false;
  }
}

bool is_out_argument(const Parameter& parameter) { return parameter.written && parameter.keyword_only; }

bool writes_argument(const Op& op, size_t position) {
  const Parameter& parameter = op.schema.arguments[position];
  return parameter.written ||
         std::find(op.also_writes.begin(), op.also_writes.end(), parameter.name) != op.also_writes.end();
}

int base_position(const Op& variant, size_t position) {
  if (variant.origin == Origin::foreach) return foreach_position(variant.schema, position, variant.base->schema);
  return position < variant.base->schema.arguments.size() ? static_cast<int>(position) : -1;
}

bool is_spread(const Op& variant, size_t position) {
  return variant.origin == Origin::foreach && variant.schema.arguments[position].list &&
         !variant.base->schema.arguments[static_cast<size_t>(base_position(variant, position))].list;
}

}  // namespace shardsim
