#include "ops/builtin.hpp"

#include "ops/families.hpp"

namespace shardsim {

const Registry& builtin_ops() {
  // Never destroyed: freeing hundreds of ops would only delay the exit.
  static const Registry* const registry = [] {
    auto* filled = new Registry;
    ops::register_math(*filled);
    ops::register_structure(*filled);
    ops::register_nn(*filled);
    ops::register_decomposed(*filled);
    ops::declare_relatives(*filled);
    filled->derive_variants();
    filled->mark_built_in();
    return filled;
  }();
  return *registry;
}

}  // namespace shardsim
