#include "collectives/communicator.hpp"

#include <algorithm>
#include <utility>

#include "collectives/execution.hpp"
#include "collectives/lone_move.hpp"
#include "collectives/pending.hpp"
#include "tensor/error.hpp"
#include "tensor/layout.hpp"

namespace shardsim {
namespace {

/// A schedule grows with the hosted ranks, so fewer are kept where there are many.
size_t schedules_to_keep(size_t ranks) { return std::clamp<size_t>(4096 / ranks, 1, 32); }

void check_piece(int rank, const Tensor& piece, const Shape& shape, DType dtype) {
  if (piece.shape() == shape && piece.dtype() == dtype) return;
  refuse("rank {} holds {}, but its placements call for {}", rank, describe(piece),
         describe(Tensor::meta(shape, dtype)));
}

void check_count(std::span<const int> ranks, const Tensors& pieces) {
  if (pieces.size() != ranks.size()) reject("{} pieces were given for {} ranks", pieces.size(), ranks.size());
}

}  // namespace

struct Communicator::Scheduled {
  Tensor meta;
  Mesh mesh;
  PlanStep step;
  std::vector<int> ranks;
  Schedule schedule;

  bool serves(const TensorSpec& source, const PlanStep& other, std::span<const int> other_ranks) const {
    return meta.shape() == source.meta.shape() && meta.dtype() == source.meta.dtype() && step.from == other.from &&
           step.to == other.to && step.axes == other.axes && mesh == source.mesh &&
           std::equal(ranks.begin(), ranks.end(), other_ranks.begin(), other_ranks.end());
  }
};

const Communicator::Scheduled& Communicator::schedule(const TensorSpec& source, const PlanStep& step,
                                                      std::span<const int> ranks) {
  auto found = std::find_if(recent_.begin(), recent_.end(),
                            [&](const auto& scheduled) { return scheduled->serves(source, step, ranks); });
  if (found == recent_.end()) {
    recent_.resize(std::min(recent_.size(), schedules_to_keep(ranks.size()) - 1));
    recent_.push_back(std::make_shared<const Scheduled>(
        Scheduled{source.meta.as_meta(), source.mesh, step, std::vector(ranks.begin(), ranks.end()),
                  Schedule(move_of(source, step), hosting_, transport_.process(), ranks)}));
    found = recent_.end() - 1;
  }
  std::rotate(recent_.begin(), found, found + 1);
  return *recent_.front();
}

Tensors Communicator::redistribute(const Plan& plan, std::span<const int> ranks, Tensors pieces) {
  check_count(ranks, pieces);
  if (ranks.empty()) return pieces;
  bool possible = true;
  for (const PlanStep& step : plan.steps) {
    const Move move = move_of(plan.source, step);
    const PendingArithmetic arithmetic(move);
    arithmetic.before(pieces);
    if (step.cost.traffic == 0 && std::ssize(ranks) < hosting_.rank_count(transport_.process())) {
      for (size_t i = 0; i < ranks.size(); ++i) {
        check_piece(ranks[i], pieces[i], local_shape(move.meta.shape(), move.mesh, move.from, ranks[i]),
                    move.meta.dtype());
        pieces[i] = move_alone(move, ranks[i], pieces[i]);
      }
    } else {
      const Schedule& scheduled = schedule(plan.source, step, ranks).schedule;
      for (size_t i = 0; i < ranks.size(); ++i)
        check_piece(ranks[i], pieces[i], scheduled.input_shapes[i], scheduled.dtype);
      pieces = execute(scheduled, hosting_, transport_, std::move(pieces));
      bytes_received_ += scheduled.bytes_received;
    }
    arithmetic.after(pieces);
    possible &= arithmetic.admits(pieces);
  }
  if (!possible) {
    throw NegativeNorm(fmt::format("a tensor with negative elements cannot become {}: a norm is never negative",
                                   to_string(plan.target)));
  }
  return pieces;
}

Tensors Communicator::broadcast(const Mesh& mesh, int axis, int root, std::span<const int> ranks, Tensors pieces) {
  check_count(ranks, pieces);
  if (axis < 0 || axis >= mesh.ndim()) refuse("a mesh of {} axes has no axis {}", mesh.ndim(), axis);
  if (root < 0 || root >= mesh.size(axis)) refuse("an axis of size {} has no position {}", mesh.size(axis), root);

  // Sorted by root, so that both ends of each message list the groups in one order.
  std::vector<std::pair<int, size_t>> members;
  for (size_t i = 0; i < ranks.size(); ++i) members.emplace_back(mesh.peer(ranks[i], axis, root), i);
  std::sort(members.begin(), members.end());

  std::vector<Transport::Outgoing> sends;
  std::vector<Transport::Incoming> receives;
  Tensor shared;
  for (size_t i = 0; i < members.size(); ++i) {
    const auto [root_rank, member] = members[i];
    const int sender = hosting_.process_of(root_rank);
    const bool new_group = i == 0 || members[i - 1].first != root_rank;
    if (new_group && sender != transport_.process()) {
      shared = Tensor::empty(pieces[member].shape(), pieces[member].dtype());
      receives.push_back({sender, {shared.data(), static_cast<size_t>(shared.bytes())}});
    } else if (new_group) {
      shared = pieces[std::lower_bound(ranks.begin(), ranks.end(), root_rank) - ranks.begin()].contiguous();
      int previous = sender;
      for (int position = 0; position < mesh.size(axis); ++position) {
        const int receiver = hosting_.process_of(mesh.peer(root_rank, axis, position));
        if (receiver == sender || receiver == std::exchange(previous, receiver)) continue;
        sends.push_back({receiver, {shared.data(), static_cast<size_t>(shared.bytes())}});
      }
    }
    pieces[member] = shared;
    if (ranks[member] != root_rank) bytes_received_ += shared.bytes();
  }
  transport_.exchange(sends, receives);
  return pieces;
}

}  // namespace shardsim
