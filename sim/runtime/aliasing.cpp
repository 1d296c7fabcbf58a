#include "sim/runtime/aliasing.hpp"

#include <algorithm>
#include <cstring>
#include <memory>
#include <utility>
#include <vector>

#include "tensor/loop.hpp"

namespace shardsim {

/// Where a view's pieces lie in those of an ancestor, if these are contiguous.
struct DistributedTensor::Shortcut {
  /// Null where making the view moved or copied data.
  DistributedTensor* anchor = nullptr;
  /// For each rank, the shape and strides, and the first element.
  Tensors metas = {};
  std::vector<int64_t> offsets = {};

  Tensors windows_of(const Tensors& pieces) const {
    Tensors windows;
    for (size_t i = 0; i < pieces.size(); ++i)
      windows.push_back(pieces[i].as_strided(metas[i].shape(), metas[i].strides(), offsets[i]));
    return windows;
  }
};

namespace {

using View = DistributedTensor::View;
using Shortcut = DistributedTensor::Shortcut;
using Request = Executor::Request;

/// A chain up to this long is followed link by link, each of which the judge sees.
constexpr int64_t kLinksFollowed = 8;

Tensors view_pieces(Executor& executor, const View& view, const Tensors& source) {
  return std::move(executor.run_local(view.call, view.parent->spec.mesh, *view.decision, {&source})[view.output]);
}

/// A shortcut to `anchor`, by way of `above` if the view's parent is not the anchor itself.
Shortcut measure(Executor& executor, const View& view, DistributedTensor& anchor, const Shortcut* above) {
  Tensors buffers;
  for (const Tensor& piece : anchor.pieces) buffers.push_back(Tensor::empty(piece.shape(), piece.dtype()));
  Shortcut shortcut{&anchor};
  const Tensors windows = view_pieces(executor, view, above != nullptr ? above->windows_of(buffers) : buffers);
  for (size_t i = 0; i < windows.size(); ++i) {
    const Tensor& window = windows[i];
    const bool is_empty = window.numel() == 0;
    if (window.dtype() != buffers[i].dtype() || (!is_empty && !window.shares_storage(buffers[i]))) return {};
    shortcut.metas.push_back(window.as_meta());
    shortcut.offsets.push_back(is_empty ? 0 : (window.data() - buffers[i].data()) / item_size(window.dtype()));
  }
  return shortcut;
}

/// Null for a view that is reached through its parent.
const Shortcut* shortcut_of(Executor& executor, DistributedTensor& tensor) {
  if (tensor.view->depth <= kLinksFollowed) return nullptr;
  std::vector<View*> unmeasured;
  for (DistributedTensor* link = &tensor; link->view && !link->view->shortcut; link = link->view->parent.get())
    unmeasured.push_back(&*link->view);
  for (auto next = unmeasured.rbegin(); next != unmeasured.rend(); ++next) {
    View& view = **next;
    Shortcut shortcut;
    if (view.source == view.parent) {
      const Shortcut* above = view.parent->view ? view.parent->view->shortcut.get() : nullptr;
      if (above != nullptr && above->anchor != nullptr) shortcut = measure(executor, view, *above->anchor, above);
      if (shortcut.anchor == nullptr) shortcut = measure(executor, view, *view.parent, nullptr);
    }
    view.shortcut = std::make_shared<const Shortcut>(std::move(shortcut));
  }
  return tensor.view->shortcut->anchor != nullptr ? tensor.view->shortcut.get() : nullptr;
}

void remake_by_shortcut(Executor& executor, DistributedTensor& tensor, const Shortcut& shortcut) {
  Tensors dense;
  for (const Tensor& piece : shortcut.anchor->pieces) dense.push_back(piece.contiguous());
  tensor.pieces = shortcut.windows_of(dense);
  tensor.version = *tensor.writes;
  if (executor.records_steps()) executor.record({.kind = Step::Kind::show, .outputs = {snapshot_of(tensor)}});
}

void remake(Executor& executor, DistributedTensor& tensor) {
  if (const Shortcut* shortcut = shortcut_of(executor, tensor)) return remake_by_shortcut(executor, tensor, *shortcut);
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

/// The same value, in contributions that follow from the value alone.
Tensors split_anew(Executor& executor, const DistributedTensor& tensor, Tensors pieces) {
  const TensorSpec& spec = tensor.spec;
  TensorSpec reduced = spec;
  std::replace_if(
      reduced.placements.begin(), reduced.placements.end(), [](const Placement& p) { return p.is_partial(); },
      Placement::replicate());
  pieces = executor.move_pieces(spec, std::move(pieces), tensor.label, reduced.placements, Request::bookkeeping);
  return executor.move_pieces(reduced, std::move(pieces), tensor.label, spec.placements, Request::bookkeeping);
}

/// The pieces of the view's source, or of its shortcut's anchor, once the view holds `pieces`. `may_be_split_unalike`
/// says whether `pieces` may have other contributions for the repeats of a pending element.
Tensors scatter(Executor& executor, const DistributedTensor& tensor, const Shortcut* shortcut, Tensors pieces,
                bool may_be_split_unalike) {
  const View& view = *tensor.view;
  const DistributedTensor& above = shortcut != nullptr ? *shortcut->anchor : *view.source;
  Tensors source = above.pieces;
  Tensors before = tensor.pieces;
  // Each rank merges the repeats of an element on its own, so equal values must be split alike, old and new.
  if (may_be_split_unalike && (shortcut != nullptr ? view.repeats : repeats_elements(tensor.spec.meta))) {
    source = split_anew(executor, above, std::move(source));
    before = split_anew(executor, tensor, std::move(before));
    pieces = split_anew(executor, tensor, std::move(pieces));
  }
  for (Tensor& piece : source) piece = piece.clone();
  const Tensors windows = shortcut != nullptr ? shortcut->windows_of(source) : view_pieces(executor, view, source);
  for (size_t i = 0; i < source.size(); ++i) {
    if (windows[i].numel() == 0) continue;
    if (!windows[i].shares_storage(source[i]))
      refuse("{}: its local result is no view, so a write cannot reach the base", view.call.op().name);
    if (repeats_elements(windows[i])) {
      copy_changes(windows[i], before[i], pieces[i]);
    } else {
      windows[i].copy_from(pieces[i]);
    }
  }
  return source;
}

/// Whether a reshape of elements that share places in memory has strides which show none of that.
bool drops_repeats(const Tensor& parent, const Tensor& view) {
  return view.numel() == parent.numel() && repeats_elements(parent) && !repeats_elements(view);
}

}  // namespace

void attach_view(DistributedTensor& tensor, View view) {
  if (!view.parent->writes) view.parent->writes = std::make_shared<int64_t>(0);
  tensor.writes = view.parent->writes;
  tensor.version = *tensor.writes;
  const DistributedTensor& parent = *view.parent;
  view.base = &parent.base();
  view.depth = parent.view ? parent.view->depth + 1 : 1;
  view.repeats = repeats_elements(tensor.spec.meta) || (parent.view && parent.view->repeats);
  view.hides_repeats = hides_repeats(parent) || drops_repeats(parent.spec.meta, tensor.spec.meta);
  tensor.view = std::move(view);
}

void refresh(Executor& executor, DistributedTensor& tensor) {
  std::vector<DistributedTensor*> stale;
  for (DistributedTensor* link = &tensor; link->is_stale();) {
    stale.push_back(link);
    const Shortcut* shortcut = shortcut_of(executor, *link);
    link = shortcut != nullptr ? shortcut->anchor : link->view->parent.get();
  }
  for (auto link = stale.rbegin(); link != stale.rend(); ++link) remake(executor, **link);
}

bool hides_repeats(const DistributedTensor& tensor) { return tensor.view && tensor.view->hides_repeats; }

void write(Executor& executor, DistributedTensor& target, const DistributedTensor& value) {
  refresh(executor, target);
  std::vector<DistributedTensor*> chain;
  const bool repeats = target.view && target.view->repeats;
  bool extremes = value.base().holds_extremes;
  bool may_be_split_unalike = repeats_elements(target.spec.meta) || hides_repeats(target);
  Tensors pieces = value.pieces;
  DistributedTensor* link = &target;
  while (link->view) {
    const View& view = *link->view;
    const Shortcut* shortcut = shortcut_of(executor, *link);
    Tensors source = scatter(executor, *link, shortcut, pieces, may_be_split_unalike);
    link->pieces = std::move(pieces);
    if (view.source != view.parent) {
      view.source->pieces = source;
      may_be_split_unalike = true;
    }
    pieces = executor.move_pieces(view.source->spec, std::move(source), target.label, view.parent->spec.placements,
                                  Request::bookkeeping);
    extremes = extremes || pads_with_extremes(view.source->spec.placements, view.parent->spec.placements);
    chain.push_back(link);
    link = shortcut != nullptr ? shortcut->anchor : view.parent.get();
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
