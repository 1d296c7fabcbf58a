#include "propagator/registry.hpp"

#include <algorithm>
#include <deque>
#include <mutex>
#include <unordered_map>

#include "propagator/arguments.hpp"
#include "propagator/checked_kernel.hpp"
#include "propagator/evaluate.hpp"
#include "propagator/variants.hpp"
#include "tensor/function_ref.hpp"
#include "tensor/suggest.hpp"

namespace shardsim {
namespace {

using Overloads = std::vector<const Op*>;

struct NameHash {
  using is_transparent = void;
  size_t operator()(std::string_view name) const { return std::hash<std::string_view>()(name); }
};

template <class T>
using ByName = std::unordered_map<std::string, T, NameHash, std::equal_to<>>;

/// Names are filed without `aten.`, which programs may leave out.
std::string_view filed_name(std::string_view name) {
  if (name.starts_with("torch.ops.")) name.remove_prefix(10);
  if (name.starts_with("aten.")) name.remove_prefix(5);
  return name;
}

/// `add` for `aten.add.Tensor`, `my.swiglu` for `my.swiglu.default`.
std::string_view family_name(const Op& op) {
  const std::string_view name = filed_name(op.name);
  return name.substr(0, name.size() - op.schema.overload.size() - 1);
}

void inherit_options(Op& variant) {
  const Op& base = *variant.base;
  variant.numbers_as_tensors = base.numbers_as_tensors && variant.origin != Origin::foreach;
  variant.data_dependent_shape = base.data_dependent_shape;
  variant.allows_uneven = base.allows_uneven;
  variant.accumulates = base.accumulates;
  variant.random = base.random;
  variant.other_mesh_arguments = base.other_mesh_arguments;
  if (variant.origin != Origin::functional) variant.also_writes = base.also_writes;
}

/// The same call of another op that has the same arguments.
Call retargeted(const Call& call, const Op& op) {
  return Call(op, call.arguments(), call.tensors()).with_random_key(call.random_key());
}

/// Makes a copy of `variant` an op in its own right, which only borrows its kernel.
void detach(Op& copy, const Op& variant, const Registry& registry) {
  copy.origin = Origin::manual;
  copy.base = nullptr;
  copy.checks_dtypes = false;
  copy.shapes = [&](const Call& call) { return infer_outputs(registry, retargeted(call, variant)); };
  copy.kernel = CheckedKernel{[&](const Call& call) { return evaluate(registry, retargeted(call, variant)); }};
  if (variant.origin == Origin::foreach) return;
  copy.is_view = variant.base->is_view && variant.origin == Origin::inplace;
  copy.localize = variant.base->localize;
  copy.local_step = variant.base->local_step;
}

}  // namespace

struct Registry::Impl {
  struct LateFamily {
    std::vector<std::function<void(Registry&)>> declarations;
    std::once_flag once;
    std::unique_ptr<Registry> variants;
  };

  const Impl* parent = nullptr;
  /// Every op made here. One that was replaced stays, since calls and variants may point to it.
  std::deque<Op> owned;
  /// By family name and by full name. An entry hides the parent's.
  ByName<Overloads> by_name;
  /// Each is made in a registry of its own, so that no map changes while other threads read it.
  mutable ByName<LateFamily> late;
  /// Declared schemas for which no base has been found.
  std::deque<Schema> declared;

  const Overloads* lookup(std::string_view name) const {
    if (const size_t colons = name.find("::"); colons != std::string_view::npos) {
      return lookup_filed(filed_name(std::string(name).replace(colons, 2, ".")));
    }
    return lookup_filed(filed_name(name));
  }

  const Overloads* lookup_filed(std::string_view name) const {
    const auto found = by_name.find(name);
    if (found != by_name.end()) return &found->second;
    const Overloads* inherited = parent ? parent->lookup_filed(name) : nullptr;
    const size_t dot = name.find('.');
    // A late family adds overloads, and changes none.
    if (inherited != nullptr && dot != std::string_view::npos) return inherited;
    const auto family = late.find(name.substr(0, dot));
    return family == late.end() ? inherited : made(family->second).lookup_filed(name);
  }

  const Impl& made(LateFamily& family) const {
    std::call_once(family.once, [&] {
      family.variants = std::make_unique<Registry>();
      family.variants->impl_->parent = parent;
      for (const auto& declare : family.declarations) declare(*family.variants);
      family.variants->derive_variants();
      family.variants->mark_built_in();
    });
    return *family.variants->impl_;
  }

  const Overloads& require(std::string_view name) const {
    if (const Overloads* found = lookup(name)) return *found;
    for (const Schema& schema : declared) {
      if (name != schema.qualified_name() && name != schema.space + '.' + schema.name) continue;
      reject("op '{}' is declared, but is no variant of a registered op and has no definition of its own", name);
    }
    const std::string_view typed = filed_name(name);
    std::vector<std::string> known;
    for (const Op* op : visible()) {
      known.emplace_back(family_name(*op));
      known.emplace_back(filed_name(op->name));
    }
    std::sort(known.begin(), known.end());
    reject("unknown op '{}'{}", name, did_you_mean(typed, known));
  }

  /// The one overload that `name` means.
  const Op& require_one(std::string_view name) const {
    const Overloads& found = require(name);
    if (found.size() == 1) return *found[0];
    std::string names;
    for (const Op* op : found) {
      if (op->schema.overload == "default") return *op;
      names += (names.empty() ? "" : ", ") + op->name;
    }
    reject("'{}' has several overloads; name one of {}", name, names);
  }

  bool is_visible(const Op& op) const { return lookup(op.name)->front() == &op; }

  Overloads visible(FunctionRef<bool(const Op&)> test, bool makes_late_families = true) const {
    Overloads found;
    const auto search = [&](const Impl& holder) {
      for (const Op& op : holder.owned) {
        if (test(op) && is_visible(op)) found.push_back(&op);
      }
    };
    for (const Impl* level = this; level != nullptr; level = level->parent) {
      search(*level);
      if (!makes_late_families) continue;
      for (auto& [name, family] : level->late) search(level->made(family));
    }
    return found;
  }

  Overloads visible() const {
    return visible([](const Op& /*op*/) { return true; });
  }

  /// Files an op under its names, in the place of any other.
  Op& add(Op made) {
    Op& op = owned.emplace_back(std::move(made));
    op.built_in = false;
    by_name[std::string(filed_name(op.name))] = {&op};
    const auto [entry, is_new] = by_name.try_emplace(std::string(family_name(op)));
    Overloads& family = entry->second;
    if (const Overloads* inherited = is_new && parent ? parent->lookup_filed(entry->first) : nullptr) {
      family = *inherited;
    }
    const auto old =
        std::find_if(family.begin(), family.end(), [&](const Op* other) { return other->name == op.name; });
    if (old == family.end()) {
      family.push_back(&op);
    } else {
      *old = &op;
    }
    return op;
  }

  /// Adds `made` in the place of `old`, whose variants then follow it.
  Op& replace(const Op& old, Op made) {
    Op& op = add(std::move(made));
    for (const Op* variant : visible([&](const Op& other) { return other.base == &old; })) {
      if (is_variant_of(variant->schema, variant->origin, op)) add(*variant).base = &op;
    }
    return op;
  }

  Op& define(std::string_view text, Replace may_replace) {
    Op made;
    made.schema = parse_schema(text);
    made.name = made.schema.qualified_name();
    const Overloads* known = lookup(made.name);
    if (known == nullptr) return add(std::move(made));
    const Op& old = *known->front();
    if (old.base == nullptr && may_replace == Replace::no) {
      reject("{} is registered already; say that the new registration replaces it", made.name);
    }
    return replace(old, std::move(made));
  }

  /// A copy of `old`, in its place, with its kernel and no strategy.
  Op& without_strategy(const Op& old, const Registry& registry) {
    Op copy = old;
    if (old.base != nullptr) detach(copy, old, registry);
    copy.rules = nullptr;
    copy.strategies = nullptr;
    copy.propagation = nullptr;
    copy.given_rules.reset();
    copy.admits = nullptr;
    copy.expansion = nullptr;
    copy.cache_key.reset();
    copy.allows_uneven = true;
    return replace(old, std::move(copy));
  }

  /// Registers `schema` as a variant if it has a base. True if nothing remains to be done for it.
  bool derive(Schema& schema) {
    std::string name = schema.qualified_name();
    if (lookup(name) != nullptr) return true;
    for (const Kinship& kinship : possible_kinships(schema)) {
      const Overloads* family = lookup(schema.space + '.' + kinship.base_name);
      if (family == nullptr) continue;
      const Op* base = nullptr;
      for (const Op* candidate : *family) {
        if (base != nullptr && base->schema.arguments.size() <= candidate->schema.arguments.size()) continue;
        if (is_variant_of(schema, kinship.origin, *candidate)) base = candidate;
      }
      if (base == nullptr) continue;
      add({.schema = std::move(schema), .name = std::move(name), .origin = kinship.origin, .base = base});
      return true;
    }
    return false;
  }
};

Registry::Registry(const Registry* parent) : impl_(std::make_unique<Impl>()) {
  if (parent == nullptr) return;
  impl_->parent = parent->impl_.get();
  impl_->declared = parent->impl_->declared;
}

Registry::~Registry() = default;

OpBuilder Registry::define(std::string_view schema, Replace replace) {
  return OpBuilder({&impl_->define(schema, replace)});
}

OpBuilder Registry::define_all(const std::vector<std::string>& schemas, Replace replace) {
  std::vector<Op*> defined;
  for (const std::string& schema : schemas) defined.push_back(&impl_->define(schema, replace));
  return OpBuilder(std::move(defined));
}

OpBuilder Registry::strategy_for(const std::vector<std::string>& names, Replace replace) {
  std::vector<Op*> changed;
  for (const std::string& name : names) {
    const Op& old = impl_->require_one(name);
    if (replace == Replace::no && (old.rules || old.strategies || old.propagation || old.given_rules)) {
      reject("{} has a strategy already; say that the new one replaces it", old.name);
    }
    changed.push_back(&impl_->without_strategy(old, *this));
  }
  return OpBuilder(std::move(changed));
}

void Registry::give_rules(std::string_view name, Rules rules) {
  Op& op = impl_->without_strategy(impl_->require_one(name), *this);
  op.given_rules = std::move(rules);
  op.origin = Origin::manual;
}

void Registry::declare(std::string_view schema) { impl_->declared.push_back(parse_schema(schema)); }

void Registry::derive_variants() {
  std::deque<Schema> left;
  for (std::deque<Schema>& declared = impl_->declared; !declared.empty(); declared.pop_front()) {
    if (!impl_->derive(declared.front())) left.push_back(std::move(declared.front()));
  }
  impl_->declared = std::move(left);
  for (Op& op : impl_->owned) {
    if (op.base != nullptr) inherit_options(op);
  }
}

void Registry::mark_built_in() {
  for (Op& op : impl_->owned) op.built_in = op.checks_dtypes = true;
}

void Registry::declare_on_demand(std::string family, std::function<void(Registry&)> declare) {
  impl_->late[std::move(family)].declarations.push_back(std::move(declare));
}

const Op* Registry::find(std::string_view name) const {
  const Overloads* found = impl_->lookup(name);
  if (found == nullptr) return nullptr;
  for (const Op* op : *found) {
    if (found->size() == 1 || op->schema.overload == "default") return op;
  }
  return nullptr;
}

bool Registry::knows(std::string_view name) const { return impl_->lookup(name) != nullptr; }

std::vector<const Op*> Registry::overloads(std::string_view name) const { return impl_->require(name); }

std::vector<const Op*> Registry::ops() const {
  Overloads all = impl_->visible();
  std::sort(all.begin(), all.end(), [](const Op* a, const Op* b) { return a->name < b->name; });
  return all;
}

bool Registry::any_op(bool (*test)(const Op&)) const { return !impl_->visible(test).empty(); }

std::vector<const Op*> Registry::users_ops() const {
  return impl_->visible([](const Op& op) { return !op.built_in; }, /*makes_late_families=*/false);
}

Binding Registry::bind(std::string_view name, const Values& positional, const Keywords& keywords) const {
  return bind_closest(impl_->require(name), positional, keywords);
}

std::string_view to_string(Origin origin) {
  constexpr std::string_view kNames[] = {"manual", "inplace", "out", "functional", "foreach", "decomposition"};
  return kNames[static_cast<int>(origin)];
}

}  // namespace shardsim
