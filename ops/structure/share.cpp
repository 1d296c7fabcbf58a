#include "ops/structure/share.hpp"

namespace shardsim::ops::structure {

Layout Share::held(Arg arg) const {
  const Tensor tensor = call.tensor(arg);
  if (tensor.ndim() == 0) return {leading_indices(1)};
  if (local_ != nullptr) return local_->layout(arg);
  Layout layout;
  for (const int64_t size : tensor.shape()) layout.push_back(leading_indices(size));
  return layout;
}

IndexSet Share::held_along(const Arg& arg, int dim) const {
  const int slot = call.slot(arg);
  const bool is_whole = slot >= 0 && call.tensors()[slot].ndim() > 0 &&
                        call.tensors()[slot].shape()[dim] == global.tensors()[slot].shape()[dim];
  return is_whole ? leading_indices(call.tensors()[slot].shape()[dim]) : std::move(held(arg)[dim]);
}

IndexSet leading_indices(int64_t size) { return size == 0 ? IndexSet{} : IndexSet{{0, size}}; }

OpBuilder define_by_share(Registry& registry, std::string_view schema, const Kernel& shapes,
                          Tensor (*step)(const Share&)) {
  return registry.define(schema)
      .shapes(shapes)
      .kernel([=](const Call& call) { return list_of_one(step(Share(call))); })
      .local_step([=](const LocalCall& local) { return list_of_one(step(Share(local))); });
}

}  // namespace shardsim::ops::structure
