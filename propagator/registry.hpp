#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "propagator/op.hpp"

namespace shardsim {

/// An overload chosen for some arguments, with one value for each argument of its schema.
struct Binding {
  const Op* op = nullptr;
  /// Tensors are still the caller's refs.
  Values arguments;
};

enum class Replace : bool { no, yes };

/// The known ops. A child registry adds to its parent, or shadows it, without changing it.
/// Once filled, it may be read from several threads.
class Registry {
 public:
  explicit Registry(const Registry* parent = nullptr);
  Registry(const Registry&) = delete;
  Registry& operator=(const Registry&) = delete;
  ~Registry();

  /// Registers an op by hand. Doing so twice is rejected unless `replace` says otherwise.
  OpBuilder define(std::string_view schema, Replace replace = Replace::no);
  OpBuilder define_all(const std::vector<std::string>& schemas, Replace replace = Replace::no);
  /// Gives known ops a new strategy and keeps their kernels. Their variants follow.
  /// An op that has a hand-registered strategy is rejected unless `replace` says otherwise.
  OpBuilder strategy_for(const std::vector<std::string>& names, Replace replace = Replace::no);
  /// Replaces an op's strategy by rules that are used as given, right or wrong.
  void give_rules(std::string_view name, Rules rules);
  /// Makes a schema known. If it is a variant of a registered op, it works with nothing more said.
  void declare(std::string_view schema);
  /// Finds the variants among the declared schemas. Call it after the last registration.
  void derive_variants();
  /// Marks every op here as shipped with shardsim, whose rules need not be asked on every rank.
  void mark_built_in();
  /// Leaves built-in variants of the parent's ops undeclared until their family, such as `add_`, is first asked for.
  void declare_on_demand(std::string family, std::function<void(Registry&)> declare);

  /// Finds `aten.add.Tensor`, `torch.ops.aten.add.Tensor`, `aten::add.Tensor` or `add.Tensor`. Null if unknown.
  const Op* find(std::string_view name) const;
  /// Whether `name` is an op, or a family of overloads.
  bool knows(std::string_view name) const;
  /// The overloads that `name` may mean: all those of a bare `add` or `my.swiglu`, or the one named.
  /// An unknown name is rejected, with the nearest known one.
  std::vector<const Op*> overloads(std::string_view name) const;
  /// Every op, sorted by name.
  std::vector<const Op*> ops() const;
  bool any_op(bool (*test)(const Op&)) const;
  /// Those that are not built in. Much quicker than listing all.
  std::vector<const Op*> users_ops() const;

  /// Chooses the overload (an exact fit first) and fills in defaults. Refuses arguments that fit none.
  Binding bind(std::string_view name, const Values& positional, const Keywords& keywords = {}) const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

/// Binds arguments to one overload. Refuses those that do not fit.
Values bind_arguments(const Op& op, const Values& positional, const Keywords& keywords = {});

/// Renumbers the tensors in `arguments` as slots, and returns the refs that they had, by slot.
std::vector<TensorRef> assign_slots(Values& arguments);

std::string_view to_string(Origin origin);

}  // namespace shardsim
