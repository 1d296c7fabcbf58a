#include "ops/builtin.hpp"

#include "ops/families.hpp"

namespace shardsim {
namespace {

struct BuiltinOps {
  BuiltinOps() {
    ops::register_math(bases);
    ops::register_structure(bases);
    ops::register_nn(bases);
    ops::register_decomposed(bases);
    bases.mark_built_in();
    // More than half of all overloads are relatives, and a run uses few.
    ops::declare_relatives_on_demand(all);
  }

  Registry bases;
  Registry all{&bases};
};

}  // namespace

const Registry& builtin_ops() {
  // Never destroyed: freeing hundreds of ops would only delay the exit.
  static const auto* const built = new BuiltinOps;
  return built->all;
}

}  // namespace shardsim
