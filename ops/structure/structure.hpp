#pragma once

#include "propagator/registry.hpp"

namespace shardsim::ops::structure {

// Each is defined in the file of its name.
void register_views(Registry& registry);
void register_reshapes(Registry& registry);
void register_slices(Registry& registry);
void register_windows(Registry& registry);
void register_copies(Registry& registry);
void register_factories(Registry& registry);
void register_rearrangements(Registry& registry);
void register_embedding(Registry& registry);
void register_indexing(Registry& registry);
void register_gather_scatter(Registry& registry);
void register_inspections(Registry& registry);

}  // namespace shardsim::ops::structure
