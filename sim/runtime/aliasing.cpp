#include "sim/runtime/aliasing.hpp"

#include <cstring>

#include "tensor/loop.hpp"

namespace shardsim {
namespace {

using View = DistributedTensor::View;
using Request = Executor::Request;

Tensors view_pieces(Executor& executor, const View& view, const Tensors& source) {
  return std::move(executor.run_local(view.call, view.parent->spec.mesh, *view.decision, {&source})[view.output]);
}

void remake(Executor& executor, DistributedTensor& tensor) {
  View& view = *tensor.view;
  if (view.source != view.parent)
    view.source = executor.redistribute(*view.parent, view.decision->inputs[0], Request::bookkeeping);
  tensor.pieces = view_pieces(executor, view, view.source->pieces);
  tensor.version = *tensor.writes;
  if (!executor.records_steps()) return;
  std::vector<Snapshot> outputs(view.decision->outputs.size());
  outputs[view.output] = snapshot_of(tensor);
  executor.record({.kind = Step::Kind::op,
                   .inputs = {view.source->id},
                   .outputs = std::move(outputs),
                   .call = view.call,
                   .decision = view.decision,
                   .viewed = view.parent->id});
}

/// Where several elements of `window` are one in memory, the one that changed must win.
void copy_changes(const Tensor& window, const Tensor& before, const Tensor& after) {
  const auto size = static_cast<size_t>(item_size(window.dtype()));
  const Tensor operands[] = {window, before, after};
  for_each_run(operands, [&](const Run& run) {
    for (int64_t i = 0; i < run.length; ++i) {
      const std::byte* now = run.data[2] + i * run.step[2];
      if (std::memcmp(run.data[1] + i * run.step[1], now, size) != 0)
        std::memcpy(run.data[0] + i * run.step[0], now, size);
    }
  });
}

/// The pieces of the view's source once the view holds `pieces`.
Tensors scatter_into_source(Executor& executor, const DistributedTensor& tensor, const Tensors& pieces) {
  const View& view = *tensor.view;
  Tensors source;
  for (const Tensor& piece : view.source->pieces) source.push_back(piece.clone());
  const Tensors windows = view_pieces(executor, view, source);
  for (size_t i = 0; i < source.size(); ++i) {
    if (windows[i].numel() == 0) continue;
    if (!windows[i].shares_storage(source[i]))
      refuse("{}: its local result is no view, so a write cannot reach the base", view.call.op().name);
    if (repeats_elements(windows[i])) {
      copy_changes(windows[i], tensor.pieces[i], pieces[i]);
    } else {
      windows[i].copy_from(pieces[i]);
    }
  }
  return source;
}

int64_t places_in_memory(const Tensor& meta) {
  int64_t places = 1;
  for (size_t dim = 0; dim < meta.shape().size(); ++dim) places *= meta.strides()[dim] == 0 ? 1 : meta.shape()[dim];
  return places;
}

}  // namespace

void attach_view(DistributedTensor& tensor, View view) {
  if (!view.parent->writes) view.parent->writes = std::make_shared<int64_t>(0);
  tensor.writes = view.parent->writes;
  tensor.version = *tensor.writes;
  tensor.view = std::move(view);
}

void refresh(Executor& executor, DistributedTensor& tensor) {
  std::vector<DistributedTensor*> stale;
  for (DistributedTensor* link = &tensor; link->is_stale(); link = link->view->parent.get()) stale.push_back(link);
  for (auto link = stale.rbegin(); link != stale.rend(); ++link) remake(executor, **link);
}

bool hides_repeats(const DistributedTensor& tensor) {
  for (const DistributedTensor* link = &tensor; link->view; link = link->view->parent.get()) {
    const Tensor& parent = link->view->parent->spec.meta;
    if (repeats_elements(parent) && places_in_memory(link->spec.meta) > places_in_memory(parent)) return true;
  }
  return false;
}

void write(Executor& executor, DistributedTensor& target, const DistributedTensor& value) {
  refresh(executor, target);
  std::vector<DistributedTensor*> chain;
  bool repeats = false;
  bool extremes = value.base().holds_extremes;
  Tensors pieces = value.pieces;
  DistributedTensor* link = &target;
  for (; link->view; link = link->view->parent.get()) {
    const View& view = *link->view;
    Tensors source = scatter_into_source(executor, *link, pieces);
    link->pieces = std::move(pieces);
    if (view.source != view.parent) view.source->pieces = source;
    pieces = executor.move_pieces(view.source->spec, std::move(source), target.label, view.parent->spec.placements,
                                  Request::bookkeeping);
    repeats = repeats || repeats_elements(link->spec.meta);
    extremes = extremes || pads_with_extremes(view.source->spec.placements, view.parent->spec.placements);
    chain.push_back(link);
  }
  link->holds_extremes = link->holds_extremes || extremes;
  link->pieces = std::move(pieces);

  if (target.writes) ++*target.writes;
  // The views on the way hold the new values already, unless one of them shows an element twice.
  for (DistributedTensor* passed : chain) passed->version += repeats ? 0 : 1;
  if (!executor.records_steps()) return;
  Step step{.kind = Step::Kind::write, .inputs = {target.id, value.id}};
  if (link != &target) step.outputs = {snapshot_of(*link)};
  executor.record(std::move(step));
}

}  // namespace shardsim
