#include "collectives/schedule.hpp"

#include <algorithm>
#include <map>

#include "tensor/layout.hpp"

namespace shardsim {
namespace {

/// In a round of a reduction, a rank takes contributions up to a quarter of a source piece, or a mebibyte.
constexpr int64_t kRoundsOfAPiece = 4;
constexpr int64_t kRoundBytes = int64_t{1} << 20;
/// Up to this size, a message's latency counts for more than reducing it.
constexpr int64_t kLatencyBoundBytes = 16 << 10;

/// The members of a group that one process hosts: `first` to `end - 1`, in ascending order of rank.
struct Members {
  int process = 0;
  int first = 0;
  int end = 0;

  int count() const { return end - first; }
};

/// The ranks that differ along some axes. A group is given by its first rank, and is never walked rank by rank.
class Groups {
 public:
  Groups(const Mesh& mesh, AxisSet axes, const Hosting& hosting)
      : offsets_(group_offsets(mesh, axes)), hosting_(hosting) {}

  int size() const { return static_cast<int>(offsets_.size()); }
  int rank(int first_rank, int member) const { return first_rank + offsets_[member]; }

  Members hosted_by(int process, int first_rank) const {
    if (hosting_.processes == 1) return {0, 0, size()};
    return {process, first_member_from(hosting_.first_rank(process) - first_rank),
            first_member_from(hosting_.first_rank(process + 1) - first_rank)};
  }

  void for_each_host(int first_rank, FunctionRef<void(const Members&)> visit) const {
    for (int member = 0; member < size();) {
      const Members members = hosted_by(hosting_.process_of(rank(first_rank, member)), first_rank);
      visit(members);
      member = members.end;
    }
  }

 private:
  int first_member_from(int offset) const {
    return static_cast<int>(std::lower_bound(offsets_.begin(), offsets_.end(), offset) - offsets_.begin());
  }

  std::vector<int> offsets_;
  Hosting hosting_;
};

void append(std::vector<Schedule::Channel>& channels, int process, const Schedule::Part& part) {
  auto channel = std::lower_bound(channels.begin(), channels.end(), process,
                                  [](const Schedule::Channel& other, int wanted) { return other.process < wanted; });
  if (channel == channels.end() || channel->process != process) channel = channels.insert(channel, {process});
  channel->parts.push_back(part);
}

/// Fills in a schedule. All processes visit origins and blocks in one order, so both ends of a channel agree.
class Scheduler {
 public:
  Scheduler(Schedule& schedule, const Move& move, const Hosting& hosting, int process)
      : schedule_(schedule),
        move_(move),
        hosting_(hosting),
        process_(process),
        needers_(move.mesh, move.gathered, hosting),
        owners_(move.mesh, move.owners(), hosting),
        contributors_(move.mesh, move.reduced, hosting) {}

  void run(std::span<const int> ranks) {
    list_outputs(ranks);
    std::vector<int> origins;
    for (const int rank : ranks) origins.push_back(origin_of(move_, rank));
    std::sort(origins.begin(), origins.end());
    origins.erase(std::unique(origins.begin(), origins.end()), origins.end());
    for (const int origin : origins) {
      for (int64_t index = 0; index < schedule_.blocks.count(); ++index) route(origin, index);
    }
    settle_outputs();
    schedule_.bytes_received = elements_received_ * item_size(schedule_.dtype);
    if (move_.reduced != 0) schedule_.rounds = count_rounds();
  }

 private:
  /// A block at an origin.
  struct Route {
    Slice whole;
    int first_holder;
    int first_needer;
    int first_owner;
    /// Whether the needers nearest to the holders are holders themselves.
    bool stays;
    /// The output here that takes the block, or -1.
    int output;
  };

  /// Ranks that differ only along gathered axes share the output of the first.
  void list_outputs(std::span<const int> ranks) {
    for (const int rank : ranks) {
      const int first_needer = rank - offset_along(move_.mesh, move_.gathered, rank);
      const int leader = needers_.rank(first_needer, needers_.hosted_by(process_, first_needer).first);
      if (leader != rank) {
        schedule_.results.push_back(output_of(leader));
        continue;
      }
      schedule_.results.push_back(static_cast<int>(schedule_.outputs.size()));
      schedule_.outputs.push_back({local_shape(move_.meta.shape(), move_.mesh, move_.to, rank)});
    }
    written_.resize(schedule_.outputs.size());
  }

  int output_of(int rank) const { return schedule_.results[schedule_.input_of(rank)]; }

  int holder_near(const Route& route, int rank) const {
    return route.first_holder + offset_along(move_.mesh, move_.replicas, rank);
  }

  void route(int origin, int64_t index) {
    const Block block = schedule_.blocks[index];
    const AxisSet exchanged = move_.exchanged();
    Route route{
        .whole = {index, 0, block.size},
        .first_holder = origin + block.holder,
        .first_needer = origin + block.needer,
        .first_owner = origin + block.needer + block.nearest,
        .stays = offset_along(move_.mesh, exchanged, block.holder) == offset_along(move_.mesh, exchanged, block.needer),
        .output = -1};
    if (const Members here = needers_.hosted_by(process_, route.first_needer); here.count() > 0) {
      route.output = output_of(needers_.rank(route.first_needer, here.first));
      written_[route.output] += block.size;
      elements_received_ += block.size * here.count();
    }
    if (move_.reduced == 0) {
      route_copy(route);
    } else {
      owners_.for_each_host(route.first_owner, [&](const Members& owners) { route_reduction(route, owners); });
    }
  }

  /// Each process that needs the block takes it once, from the holder nearest to its first needer.
  void route_copy(const Route& route) {
    if (route.stays) elements_received_ -= route.whole.size() * owners_.hosted_by(process_, route.first_owner).count();
    needers_.for_each_host(route.first_needer, [&](const Members& needers) {
      const int holder = holder_near(route, needers_.rank(route.first_needer, needers.first));
      const int sender = hosting_.process_of(holder);
      if (sender == process_ && needers.process == process_) {
        schedule_.copies.push_back({route.whole, schedule_.input_of(holder), route.output});
      } else if (sender == process_) {
        append(schedule_.sends, needers.process, {route.whole, schedule_.input_of(holder)});
      } else if (needers.process == process_) {
        append(schedule_.receives, sender, {route.whole, route.output});
      }
    });
  }

  /// In an all-reduce of two ranks, each may reduce the whole block: the same traffic, in one phase and not two.
  bool is_small_pair(const Route& route) const {
    return contributors_.size() == 2 && route.stays && move_.gathered == move_.reduced &&
           move_.owners() == move_.reduced && move_.meta.bytes() <= kLatencyBoundBytes;
  }

  /// Each owner has an equal part of the block. One process reduces the parts of all its owners as one slice.
  void route_reduction(const Route& route, const Members& owners) {
    const int64_t size = route.whole.size();
    const int64_t part = ceil_div(size, owners_.size());
    const bool swaps = is_small_pair(route);
    const Slice slice =
        swaps ? route.whole
              : Slice{route.whole.block, std::min(size, owners.first * part), std::min(size, owners.end * part)};
    if (slice.size() == 0) return;
    const int first_contributor = holder_near(route, owners_.rank(route.first_owner, owners.first));

    if (owners.process != process_) {
      const Members here = contributors_.hosted_by(process_, first_contributor);
      for (int member = here.first; member < here.end; ++member) {
        const int input = schedule_.input_of(contributors_.rank(first_contributor, member));
        append(schedule_.contributions_out, owners.process, {slice, input});
      }
      if (route.output >= 0 && !swaps) append(schedule_.receives, owners.process, {slice, route.output});
      return;
    }

    // An owner receives the contributions that it lacks, in place of the result.
    elements_received_ += slice.size() * (contributors_.size() - (route.stays ? 1 : 0) - 1);
    schedule_.reductions.push_back({{slice, route.output}, first_contributor});
    contributors_.for_each_host(first_contributor, [&](const Members& others) {
      if (others.process == process_) return;
      for (int i = 0; i < others.count(); ++i) append(schedule_.contributions_in, others.process, {slice});
    });
    needers_.for_each_host(route.first_needer, [&](const Members& others) {
      if (others.process != process_ && !swaps) append(schedule_.results_out, others.process, {slice, route.output});
    });
  }

  /// Turns copies into views where that serves, and lets outputs that receive nothing share by shape.
  void settle_outputs() {
    std::vector<Schedule::Output>& outputs = schedule_.outputs;
    std::erase_if(schedule_.copies, [&](const Schedule::Copy& copy) {
      Schedule::Output& output = outputs[copy.output];
      if (copy.slice.size() != element_count(output.shape)) return false;
      output.offset = schedule_.blocks.as_one_stretch(copy.slice).source;
      if (output.offset >= 0) output.viewed_input = copy.input;
      return output.offset >= 0;
    });

    std::map<Shape, int> untouched;
    for (int& result : schedule_.results) {
      if (written_[result] == 0) result = untouched.try_emplace(outputs[result].shape, result).first->second;
      outputs[result].padded = written_[result] < element_count(outputs[result].shape);
    }
  }

  int64_t count_rounds() const {
    const auto largest_piece = [&](const Placements& placements) {
      return element_count(local_shape(move_.meta.shape(), move_.mesh, placements, 0));
    };
    const int64_t budget =
        std::max(largest_piece(move_.from) / kRoundsOfAPiece, kRoundBytes / item_size(schedule_.dtype));
    const int64_t owned = ceil_div(largest_piece(move_.to), owners_.size());
    return std::max<int64_t>(ceil_div(owned, std::max<int64_t>(budget / contributors_.size(), 1)), 1);
  }

  Schedule& schedule_;
  const Move& move_;
  Hosting hosting_;
  int process_;
  Groups needers_;
  Groups owners_;
  Groups contributors_;
  /// Elements, for each output.
  std::vector<int64_t> written_;
  int64_t elements_received_ = 0;
};

}  // namespace

Schedule::Schedule(const Move& move, const Hosting& hosting, int process, std::span<const int> ranks)
    : blocks(move),
      reducer(move),
      dtype(move.meta.dtype()),
      identity(target_identity(move)),
      in_place(move.source_shards == move.same_cuts && move.reduced == 0 && (move.replicas & ~move.gathered) == 0),
      first_rank(ranks.front()),
      inputs(ranks.back() - ranks.front() + 1, -1),
      contributors(group_offsets(move.mesh, move.reduced)) {
  for (size_t i = 0; i < ranks.size(); ++i) {
    inputs[ranks[i] - first_rank] = static_cast<int>(i);
    input_shapes.push_back(local_shape(move.meta.shape(), move.mesh, move.from, ranks[i]));
  }
  if (!in_place) Scheduler(*this, move, hosting, process).run(ranks);
}

}  // namespace shardsim
