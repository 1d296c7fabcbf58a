// A C++ job: a right launch, and one whose ranks disagree.

#include "sim/spmd/job.hpp"

#include <cstdio>
#include <stdexcept>

using namespace shardsim;

namespace {

void require(bool condition, const char* what) {
  if (!condition) throw std::runtime_error(what);
}

void product(Rank& rank) {
  const DTensor x =
      rank.distribute(Tensor::full({4, 6}, 2, DType::float32), rank.mesh(), parse_placements("S(0), S(1)"));
  const DTensor w = rank.distribute(Tensor::full({6, 2}, 3, DType::float32), rank.mesh(), parse_placements("R, S(0)"));
  const DTensor y = rank.call("mm", {x, w}).named("y");
  require(y.full().at(0).to_double() == 36, "mm");
  require(y.redistribute(parse_placements("S(0), R")).local().shape() == Shape{2, 2}, "redistribute");
  require(rank.call("sum", {y, Shape{0}}, {{"keepdim", true}}).spec().meta.shape() == Shape{1, 2}, "keywords");
  require(rank.call_many("split", {x, 2}).size() == 2, "call_many");
  require(rank.call_number("equal", {x, x}).to_bool(), "call_number");

  const Mesh tp = rank.mesh().sub_mesh({"tp"});
  const DTensor own = rank.from_local(Tensor::full({}, rank.index(), DType::int64), tp, {Placement::partial()});
  require(own.full().at(0).to_int() == tp.member(rank.index(), 0) + tp.member(rank.index(), 1), "from_local");
}

void one_rank_gathers(Rank& rank) {
  const DTensor x = rank.distribute(Tensor::full({4}, 1, DType::float32), rank.mesh(), {Placement::shard(0)});
  if (rank.index() == 1) x.full();
}

}  // namespace

int main() {
  Job job;
  const LaunchResult right = job.launch(Mesh({{"dp", 2}, {"tp", 2}}), [](Rank& rank) { product(rank); }, {.seed = 1});
  const LaunchResult wrong = job.launch(Mesh::of({3}), [](Rank& rank) { one_rank_gathers(rank); });
  if (job.is_first()) std::printf("%s\n%s\n", to_string(right).c_str(), to_string(wrong).c_str());
  return !right.failure && right.traffic > 0 && wrong.failure && wrong.failure->kind == FailureKind::divergence ? 0 : 1;
}
