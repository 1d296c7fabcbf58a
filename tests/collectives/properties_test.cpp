#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <atomic>
#include <cstdlib>

#include "tests/collectives/support.hpp"

namespace shardsim::test {
namespace {

struct Case {
  TensorSpec source;
  Placements target;

  TensorSpec result() const { return {source.meta, source.mesh, target}; }
};

int draw(int low, int high) { return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(low, high + 1)); }

Mesh draw_mesh(int largest_axis) {
  std::vector<int> sizes(draw(1, 3));
  for (int& size : sizes) size = draw(1, sizes.size() == 3 ? std::min(largest_axis, 3) : largest_axis);
  const Mesh mesh = Mesh::of(sizes);
  if (sizes.size() == 1 || draw(0, 4) < 4) return mesh;
  std::vector<std::string> names;
  for (const MeshAxis& axis : mesh.axes()) names.push_back(axis.name);
  names.erase(names.begin() + draw(0, mesh.ndim() - 1));
  return mesh.sub_mesh(names);
}

Placements draw_placements(const Mesh& mesh, const Tensor& meta, bool pending) {
  const char* const kFamilies[] = {"P(sum) MaskP P(sum)",   "P(max) P(max) P(max)",     "P(min) P(min) P(min)",
                                   "P(product) P(product)", "P(sum) P(avg) P(avg)",     "P(avg) P(avg) MaskP",
                                   "_NormP(2) _NormP(2)",   "_NormP(-1.5) _NormP(-1.5)"};
  const Placements family = parse_placements(kFamilies[draw(0, is_floating(meta.dtype()) ? 7 : 3)]);
  Placements placements(mesh.ndim());
  for (Placement& placement : placements) {
    const int kind = draw(0, pending ? 6 : 4);
    if (kind > 4) {
      placement = family[draw(0, static_cast<int>(family.size()) - 1)];
    } else if (kind > 0 && meta.ndim() > 0) {
      placement = Placement::shard(draw(0, meta.ndim() - 1), kind == 4 ? draw(2, 4) : 1);
    }
  }
  return placements;
}

Case draw_case(bool pending, int largest_axis = 4, std::vector<int64_t> sizes = {1, 2, 3, 4, 5, 6, 7, 8, 12, 0}) {
  const DType kDTypes[] = {DType::float32, DType::float64, DType::int64, DType::float32, DType::boolean};
  const Mesh mesh = draw_mesh(largest_axis);
  Shape shape(draw(0, 11) == 11 ? 0 : draw(1, sizes.back() > 12 ? 2 : 3));
  for (int64_t& size : shape) size = sizes[draw(0, static_cast<int>(sizes.size()) - 1)];
  const Tensor meta = Tensor::meta(shape, kDTypes[draw(0, 4)]);
  Case drawn{{meta, mesh, draw_placements(mesh, meta, pending)}, draw_placements(mesh, meta, pending)};
  RC_LOG() << to_string(drawn.source) << " to " << to_string(drawn.target) << " on " << to_string(mesh) << " of "
           << mesh.world_size() << " ranks\n";
  return drawn;
}

Planner draw_planner() { return draw(0, 2) == 2 ? Planner::stepwise : Planner::direct; }

/// A norm cannot be negative.
Tensors pieces_for(const Case& drawn) {
  const bool to_norm = std::any_of(drawn.target.begin(), drawn.target.end(),
                                   [](const Placement& p) { return p.is_partial(Reduction::norm); });
  return make_pieces(drawn.source, to_norm ? 0 : -3);
}

/// Seeded, unless the environment asks for another search.
template <class Property>
void check(const Property& property) {
  setenv("RC_PARAMS", "seed=1 max_success=1000", 0);
  EXPECT_TRUE(rc::check(property));
}

TEST(RedistributionProperty, KeepsTheValue) {
  check([] {
    const Case drawn = draw_case(true);
    const Tensors before = pieces_for(drawn);
    const Tensors after = run_alone(plan_redistribution(drawn.source, drawn.target, draw_planner()), before);
    const double tolerance = drawn.source.meta.dtype() == DType::float32 ? 1e-5 : 1e-13;
    RC_ASSERT(same_value(read_value(drawn.result(), after), read_value(drawn.source, before), tolerance));
  });
}

TEST(RedistributionProperty, HostingsAgreeAndMoveThePlannedTraffic) {
  check([] {
    const Case drawn = draw_case(true);
    const Plan plan = plan_redistribution(drawn.source, drawn.target, draw_planner());
    const Tensors before = pieces_for(drawn);
    const Tensors alone = run_alone(plan, before);
    const int ranks = drawn.source.mesh.world_size();
    for (const int processes : {draw(1, ranks), ranks}) {
      std::atomic<int64_t> counted = 0;
      std::atomic<int64_t> on_the_wire = 0;
      std::atomic<int> different = 0;
      run_on_threads(processes, [&](Transport& transport) {
        Wiretap wire(transport);
        Communicator communicator(wire, {ranks, processes});
        const Tensors after = run_hosted(communicator, plan, before);
        for (size_t i = 0; i < after.size(); ++i)
          different += !identical(after[i], alone[hosted_ranks(communicator)[i]]);
        counted += communicator.bytes_received();
        on_the_wire += wire.total;
      });
      RC_ASSERT(different.load() == 0);
      RC_ASSERT(counted.load() == plan.cost.traffic);
      RC_ASSERT(processes < ranks || on_the_wire.load() == plan.cost.traffic);
    }
  });
}

TEST(RedistributionProperty, WithoutTrafficARankNeedsNoOther) {
  check([] {
    const Case drawn = draw_case(true);
    const Plan plan = plan_redistribution(drawn.source, drawn.target, draw_planner());
    RC_PRE(plan.cost.traffic == 0);
    const Tensors before = pieces_for(drawn);
    const Tensors together = run_alone(plan, before);
    const auto transport = single_process_transport();
    Communicator communicator(*transport, {drawn.source.mesh.world_size(), 1});
    for (int rank = 0; rank < std::ssize(before); ++rank) {
      RC_ASSERT(identical(communicator.redistribute(plan, std::array{rank}, {before[rank]})[0], together[rank]));
    }
  });
}

TEST(RedistributionProperty, RanksReceiveOnlyWhatTheyLack) {
  check([] {
    const Case drawn = draw_case(false);
    const auto& [meta, mesh, placements] = drawn.source;
    std::vector<int64_t> received(mesh.world_size());
    for_each_transfer(plan_redistribution(drawn.source, drawn.target),
                      [&](int, int receiver, int64_t bytes) { received[receiver] += bytes; });
    const Tensor positions = Tensor::iota(meta.shape());
    for (int rank = 0; rank < mesh.world_size(); ++rank) {
      const auto held = take_piece(positions, layout_of(meta.shape(), mesh, placements, rank)).to_integers();
      int64_t lacking = 0;
      for (const int64_t needed :
           take_piece(positions, layout_of(meta.shape(), mesh, drawn.target, rank)).to_integers()) {
        if (!std::binary_search(held.begin(), held.end(), needed)) lacking += item_size(meta.dtype());
      }
      RC_ASSERT(received[rank] == lacking);
    }
  });
}

TEST(RedistributionProperty, CostIsTheSumOfTheTransfers) {
  check([] {
    const Case drawn = draw_case(true, 7, {1, 5, 12, 23, 36, 50, 97, 144, 420});
    const Planner planner = draw_planner();
    int64_t bytes = 0;
    for_each_transfer(plan_redistribution(drawn.source, drawn.target, planner),
                      [&](int, int, int64_t message) { bytes += message; });
    RC_ASSERT(redistribution_cost(drawn.source, drawn.target, planner).traffic == bytes);
  });
}

TEST(RedistributionProperty, StepwisePlansUseOneAxisAtATimeAndNeverBeatDirectOnes) {
  check([] {
    const Case drawn = draw_case(true);
    const Plan plan = plan_redistribution(drawn.source, drawn.target, Planner::stepwise);
    for (const PlanStep& step : plan.steps) RC_ASSERT(step.axes.size() <= 1U && step.kind != PlanStep::Kind::exchange);
    // Turning replicas into an average or an extreme, the direct plan pays to keep them whole.
    RC_PRE(!has_partial(drawn.target));
    RC_ASSERT(redistribution_cost(drawn.source, drawn.target).traffic <= plan.cost.traffic);
  });
}

}  // namespace
}  // namespace shardsim::test
