#include "sim/checker/random_hand_program.hpp"

#include <algorithm>

#include "sim/scenario/text.hpp"
#include "tensor/error.hpp"
#include "tensor/placement.hpp"
#include "tensor/random.hpp"

namespace shardsim {
namespace {

constexpr int kDims = 3;
/// Every axis's size divides it.
constexpr int kExtent = 6;

/// Follows the placements of the local tensor `t`. No dim is cut by two axes.
class HandBuilder {
 public:
  explicit HandBuilder(uint64_t key) : random_(key) {
    std::vector<MeshAxis> axes;
    for (int64_t count = random_.integer(1, kDims); std::ssize(axes) < count;)
      axes.push_back({std::string(1, static_cast<char>('a' + axes.size())),
                      static_cast<int>(random_.integer(axes.empty() ? 2 : 1, 3))});
    mesh_ = Mesh(std::move(axes));
    placements_ = replicated(mesh_);
    for (Placement& placement : placements_) {
      if (random_.chance(0.7)) placement = random_.chance(0.7) ? Placement::shard(free_dim()) : Placement::partial();
    }
    input_ = placements_;
    plant_ = random_.integer(0, 5);
    lines_ = {"t = to_local(x)"};
    reference_ = {"t = clone(x)"};
  }

  void add_step() {
    axis_ = static_cast<int>(random_.integer(0, mesh_.ndim() - 1));
    if (random_.chance(0.2)) return compute();
    if (random_.chance(0.2)) return pass_around();
    const Placement from = placements_[axis_];
    if (from.is_shard()) return leave_shard(from.dim);
    return from.is_partial() ? complete() : leave_replicas();
  }

  std::string finish() {
    std::string expect;
    if (plant_ == 0) {
      lines_.emplace_back("t = mul(t, 2)");
    } else if (plant_ == 1) {
      lines_.push_back(fmt::format("if rank != {}: barrier()", random_.integer(0, mesh_.size() - 1)));
      expect = "expect: {failure: divergence}\n";
    }
    // Twice a pending sum may be a pending average, so with that fault the placements are claimed.
    if (plant_ == 0 || random_.chance()) {
      lines_.push_back(fmt::format("t = from_local(t, {})", to_string(placements_)));
      if (plant_ == 0) expect = fmt::format("expect: {{failure: {{kind: wrong-result, line: {}}}}}\n", lines_.size());
    }
    std::vector<std::string> axes;
    for (const MeshAxis& axis : mesh_.axes()) axes.push_back(fmt::format("{}: {}", axis.name, axis.size));
    return fmt::format(
        "mesh: {{{}}}\ntensors:\n  x: {{shape: {}, dtype: float64, placements: \"{}\"}}\nreference: |\n  {}\n"
        "program: |\n  {}\n{}",
        joined(axes, ", "), to_string(Shape(kDims, kExtent)), to_string(input_), joined(reference_, "\n  "),
        joined(lines_, "\n  "), expect);
  }

 private:
  int size() const { return mesh_.size(axis_); }

  /// One that no axis cuts, or that the present axis does.
  int free_dim() {
    std::vector<int> dims;
    for (int dim = 0; dim < kDims; ++dim) {
      const auto cut = std::find(placements_.begin(), placements_.end(), Placement::shard(dim));
      if (cut == placements_.end() || cut - placements_.begin() == axis_) dims.push_back(dim);
    }
    return random_.pick(dims);
  }

  /// The present axis, in any of its spellings.
  std::string group() {
    const std::string name = fmt::format("\"{}\"", mesh_.axes()[axis_].name);
    if (random_.chance(0.7)) return random_.chance() ? name : "[" + name + "]";
    std::vector<std::string> lists;
    for (int rank = 0; rank < mesh_.size(); ++rank) {
      if (mesh_.coordinate(rank, axis_) != 0) continue;
      Shape members;
      for (int position = 0; position < size(); ++position) members.push_back(mesh_.peer(rank, axis_, position));
      lists.push_back(to_string(members));
    }
    return "[" + joined(lists, ", ") + "]";
  }

  /// Often on two lines, between which the ranks are split.
  void collective(std::string_view name, const std::string& arguments, Placement result) {
    const auto statement = [&] { return fmt::format("t = {}(t, {}, {})", name, arguments, group()); };
    if (random_.chance()) {
      lines_.push_back(statement());
    } else {
      lines_.push_back(fmt::format("if rank % {} == 0 or not rank < {}:", random_.pick<int>({2, 3}), mesh_.size() - 1));
      lines_.push_back("    " + statement());
      lines_.push_back("else: " + statement());
    }
    placements_[axis_] = result;
  }

  void compute() {
    const std::string line = has_partial(placements_) || random_.chance() ? "t = mul(t, -1.5)" : "t = sin(t)";
    lines_.push_back(line);
    reference_.push_back(line);
  }

  /// Moves `t` along a ring by a shift, and back by sends and receives.
  void pass_around() {
    collective("shift", "-1", placements_[axis_]);
    if (size() == 1) return;
    lines_.push_back(fmt::format("i = coordinate({})", group()));
    const std::string send = fmt::format("send(t, (i + 1) % {}, {})", size(), group());
    lines_.push_back("if i == 0: " + send);
    lines_.push_back(fmt::format("got = recv([size(t, 0), size(t, 1), size(t, -1)], torch.float64, (i - 1) % {}, {})",
                                 size(), group()));
    lines_.push_back("if i > 0: " + send);
    lines_.emplace_back("t = got");
  }

  void leave_shard(int dim) {
    if (random_.chance())
      return collective("all_gather", std::to_string(dim - (random_.chance() ? kDims : 0)), Placement::replicate());
    const int target = free_dim();
    if (target != dim) collective("all_to_all", fmt::format("{}, {}", target, dim), Placement::shard(target));
  }

  void complete() {
    if (random_.chance()) return collective("all_reduce", "\"sum\"", Placement::replicate());
    const int dim = free_dim();
    collective("reduce_scatter", fmt::format("\"sum\", {}", dim), Placement::shard(dim));
  }

  void leave_replicas() {
    if (random_.chance(0.3))
      return collective("broadcast", std::to_string(random_.integer(0, size() - 1)), Placement::replicate());
    if (random_.chance(0.3)) {
      lines_.push_back(fmt::format("for i in range(group_size({})):", group()));
      lines_.push_back(
          fmt::format("    if i == coordinate({}): t = mul(t, (i + 1) / {})", group(), size() * (size() + 1) / 2));
      placements_[axis_] = Placement::partial();
      return;
    }
    const int dim = free_dim();
    lines_.push_back(fmt::format("t = chunk(t, {}, {})[coordinate({})]", size(), dim, group()));
    placements_[axis_] = Placement::shard(dim);
  }

  Random random_;
  Mesh mesh_;
  Placements input_;
  Placements placements_;
  int axis_ = -1;
  /// 0 plants a wrong value, 1 a missing rank, and any other number nothing.
  int64_t plant_ = 0;
  std::vector<std::string> lines_;
  std::vector<std::string> reference_;
};

}  // namespace

std::string draw_hand_scenario(uint64_t key, int steps) {
  HandBuilder builder(key);
  for (int step = 0; step < steps; ++step) builder.add_step();
  return builder.finish();
}

}  // namespace shardsim
