#include "ops/builtin.hpp"

#include "ops/families.hpp"

namespace shardsim {

const Registry& builtin_ops() {
  // Never destroyed: freeing hundreds of ops would only delay the exit.
  static const Registry* const registry = [] {
    auto* bases = new Registry;
    ops::register_math(*bases);
    ops::register_structure(*bases);
    ops::register_nn(*bases);
    ops::register_decomposed(*bases);
    bases->mark_built_in();
    // More than half of all overloads are relatives, and a run uses few.
    auto* all = new Registry(bases);
    ops::declare_relatives_on_demand(*all);
    return all;
  }();
  return *registry;
}

}  // namespace shardsim
