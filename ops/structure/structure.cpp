#include "ops/structure/structure.hpp"

#include "ops/families.hpp"

namespace shardsim::ops {

void register_structure(Registry& registry) {
  structure::register_views(registry);
  structure::register_reshapes(registry);
  structure::register_slices(registry);
  structure::register_windows(registry);
  structure::register_copies(registry);
  structure::register_factories(registry);
  structure::register_rearrangements(registry);
  structure::register_embedding(registry);
  structure::register_indexing(registry);
  structure::register_gather_scatter(registry);
  structure::register_inspections(registry);
}

}  // namespace shardsim::ops
