// A data- and tensor-parallel MLP, written as SPMD code. Run it alone, or under mpirun with any
// number of processes.

#include <cmath>
#include <cstdio>
#include <shardsim/shardsim.hpp>
#include <stdexcept>

using namespace shardsim;

namespace {

Tensor random_matrix(int64_t rows, int64_t columns, uint64_t seed) {
  Random random(seed);
  Tensor matrix = Tensor::empty({rows, columns}, DType::float32);
  for (int64_t i = 0; i < matrix.numel(); ++i) matrix.set(i, random.real(-1, 1));
  return matrix;
}

Tensor mlp(Rank& rank, const char* x_lies, const char* w1_lies, const char* w2_lies) {
  const DTensor x = rank.distribute(random_matrix(8, 16, 1), rank.mesh(), parse_placements(x_lies));
  const DTensor w1 = rank.distribute(random_matrix(16, 64, 2), rank.mesh(), parse_placements(w1_lies));
  const DTensor w2 = rank.distribute(random_matrix(64, 16, 3), rank.mesh(), parse_placements(w2_lies));
  const DTensor hidden = rank.call("relu", {rank.call("mm", {x, w1})});
  return rank.call("mm", {hidden, w2}).full();
}

void rank_function(Rank& rank) {
  const std::vector<double> sharded = mlp(rank, "S(0), R", "R, S(1)", "R, S(0)").to_doubles();
  const std::vector<double> plain = mlp(rank, "R, R", "R, R", "R, R").to_doubles();
  for (size_t i = 0; i < plain.size(); ++i) {
    if (std::abs(sharded[i] - plain[i]) > 1e-4) throw std::runtime_error("the sharded MLP differs from the plain one");
  }

  // On a sub-mesh, each tensor-parallel group adds up its own ranks' numbers.
  const Mesh tp = rank.mesh().sub_mesh({"tp"});
  const DTensor own = rank.from_local(Tensor::full({}, rank.index(), DType::int64), tp, {Placement::partial()});
  const int64_t total = own.full().at(0).to_int();
  if (total != tp.member(rank.index(), 0) + tp.member(rank.index(), 1)) throw std::runtime_error("the sum is wrong");
}

}  // namespace

int main() {
  Job job;
  const LaunchResult result = job.launch(Mesh({{"dp", 2}, {"tp", 2}}), [](Rank& rank) { rank_function(rank); });
  if (job.is_first()) std::puts(to_string(result).c_str());
  return result.failure ? 1 : 0;
}
