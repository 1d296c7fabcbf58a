#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "collectives/communicator.hpp"
#include "tensor/layout.hpp"
#include "tensor/random.hpp"

namespace shardsim::test {

/// Runs `body` on every process of some jobs of up to `most` processes: MPI's under `mpirun`; otherwise
/// one process, then threads.
inline void on_every_transport(int most, FunctionRef<void(Transport&)> body) {
  if (launched_by_mpi()) {
    static const std::unique_ptr<Transport> job = job_transport();
    const int processes = std::min(most, job->processes());
    if (job->process() < processes) body(*job->team(0, processes));
    return;
  }
  body(*single_process_transport());
  for (const int processes : std::set{2, 3, most}) {
    if (processes > 1 && processes <= most) run_on_threads(processes, body);
  }
}

/// Counts the bytes that really arrive.
class Wiretap final : public Transport {
 public:
  explicit Wiretap(Transport& inner) : inner_(inner) {}

  int process() const override { return inner_.process(); }
  int processes() const override { return inner_.processes(); }
  void exchange(std::span<const Outgoing> sends, std::span<const Incoming> receives) override {
    int64_t bytes = 0;
    for (const Incoming& receive : receives) bytes += std::ssize(receive.bytes);
    total += bytes;
    most_at_once = std::max(most_at_once, bytes);
    inner_.exchange(sends, receives);
  }

  int64_t total = 0;
  int64_t most_at_once = 0;

 private:
  Transport& inner_;
};

inline TensorSpec spec_of(const Shape& shape, const Mesh& mesh, const char* placements, DType dtype = DType::float32) {
  return {Tensor::meta(shape, dtype), mesh, parse_placements(placements)};
}

inline std::vector<int> hosted_ranks(const Communicator& communicator) {
  const int process = communicator.transport().process();
  std::vector<int> ranks(communicator.hosting().rank_count(process));
  std::iota(ranks.begin(), ranks.end(), communicator.hosting().first_rank(process));
  return ranks;
}

/// Runs this process's share of `plan`. `pieces` holds those of all ranks.
inline Tensors run_hosted(Communicator& communicator, const Plan& plan, const Tensors& pieces) {
  const std::vector<int> ranks = hosted_ranks(communicator);
  return communicator.redistribute(plan, ranks, {pieces.begin() + ranks.front(), pieces.begin() + ranks.back() + 1});
}

inline Tensors run_alone(const Plan& plan, const Tensors& pieces) {
  const auto transport = single_process_transport();
  Communicator communicator(*transport, {plan.source.mesh.world_size(), 1});
  return run_hosted(communicator, plan, pieces);
}

/// The first rank of the mesh copy that holds `rank`, and its position among the pending pieces.
inline std::pair<int, int> copy_and_contribution(const TensorSpec& spec, int rank) {
  int contribution = 0;
  for (int axis = 0; axis < spec.mesh.ndim(); ++axis) {
    if (spec.placements[axis].is_partial()) contribution += spec.mesh.coordinate(rank, axis) * spec.mesh.stride(axis);
  }
  return {spec.mesh.member(rank, 0), contribution};
}

/// Small whole numbers that depend on the element, the mesh copy and the contribution.
inline Tensors make_pieces(const TensorSpec& spec, int lowest = -3) {
  Tensors pieces;
  for (int rank = 0; rank < spec.mesh.world_size(); ++rank) {
    const auto [copy, contribution] = copy_and_contribution(spec, rank);
    Random random(mix(copy, contribution));
    const bool products = std::any_of(spec.placements.begin(), spec.placements.end(),
                                      [](const Placement& p) { return p.is_partial(Reduction::product); });
    std::vector<int64_t> values(spec.meta.numel());
    for (int64_t& value : values) value = products ? random.integer(1, 2) : random.integer(lowest, 9);
    const Tensor whole = Tensor::of_integers(spec.meta.shape(), values, spec.meta.dtype());
    pieces.push_back(take_piece(whole, layout_of(spec.meta.shape(), spec.mesh, spec.placements, rank)));
  }
  return pieces;
}

inline double combine(const Placement& pending, const std::vector<double>& parts) {
  if (pending.reduction == Reduction::max) return *std::max_element(parts.begin(), parts.end());
  if (pending.reduction == Reduction::min) return *std::min_element(parts.begin(), parts.end());
  if (pending.reduction == Reduction::product) return std::reduce(parts.begin(), parts.end(), 1.0, std::multiplies());
  if (pending.reduction != Reduction::norm) return std::reduce(parts.begin(), parts.end());
  double total = 0;
  for (const double part : parts) total += std::pow(std::abs(part), pending.order);
  return std::pow(total, 1 / pending.order);
}

/// The value of every mesh copy, found element by element. Empty if replicas differ or a shape is wrong.
inline std::optional<std::vector<double>> read_value(const TensorSpec& spec, const Tensors& pieces) {
  std::map<std::pair<int, int64_t>, std::map<int, double>> elements;
  const Tensor positions = Tensor::iota(spec.meta.shape());
  for (int rank = 0; rank < spec.mesh.world_size(); ++rank) {
    const Tensor held = take_piece(positions, layout_of(spec.meta.shape(), spec.mesh, spec.placements, rank));
    if (held.shape() != pieces[rank].shape() || pieces[rank].dtype() != spec.meta.dtype()) return std::nullopt;
    const auto [copy, contribution] = copy_and_contribution(spec, rank);
    const std::vector<double> values = pieces[rank].to_doubles();
    const std::vector<int64_t> places = held.to_integers();
    for (size_t i = 0; i < values.size(); ++i) {
      if (elements[{copy, places[i]}].emplace(contribution, values[i]).first->second != values[i]) return std::nullopt;
    }
  }
  Placement pending = Placement::partial();
  double averaged_over = 1;
  for (int axis = 0; axis < spec.mesh.ndim(); ++axis) {
    if (spec.placements[axis].is_partial()) pending = spec.placements[axis];
    if (spec.placements[axis].is_partial(Reduction::avg)) averaged_over *= spec.mesh.size(axis);
  }
  std::vector<double> value;
  for (const auto& [where, contributions] : elements) {
    std::vector<double> parts;
    for (const auto& [contribution, part] : contributions) parts.push_back(part);
    const double total = combine(pending, parts) / averaged_over;
    value.push_back(spec.meta.dtype() == DType::boolean ? std::min(total, 1.0) : total);
  }
  return value;
}

inline bool same_value(const std::optional<std::vector<double>>& got, const std::optional<std::vector<double>>& want,
                       double tolerance) {
  return got && want && std::equal(got->begin(), got->end(), want->begin(), want->end(), [&](double a, double b) {
           return std::abs(a - b) <= tolerance * (1 + std::abs(b));
         });
}

}  // namespace shardsim::test
