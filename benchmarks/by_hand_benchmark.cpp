// A data- and tensor-parallel MLP with its backward pass, written by hand and held to its reference, on 1,600 and on
// 16,384 ranks; and a deadlock among as many. Each run has a process of its own, so that its peak memory is its own.
//
//     by_hand_benchmark [SIDE...]    for meshes of SIDE x SIDE ranks; 40 and 128 by default

#include <fmt/core.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <string>
#include <vector>

#include "ops/builtin.hpp"
#include "sim/scenario/reader.hpp"
#include "sim/verify/run.hpp"

namespace shardsim {
namespace {

std::string mlp(int side, bool deadlocks) {
  const std::string reductions = deadlocks ? R"(
  if (coordinate("dp") + coordinate("tp")) % 2 == 0: dx = all_reduce(dx_part, "sum", "tp")
  dw1 = all_reduce(mm(t(inputs), dz), "sum", "dp")
  if (coordinate("dp") + coordinate("tp")) % 2 == 1: dx = all_reduce(dx_part, "sum", "tp")
expect: {failure: divergence}
)"
                                           : R"(
  dx = all_reduce(dx_part, "sum", "tp")
  dw1 = all_reduce(mm(t(inputs), dz), "sum", "dp")
)";
  return fmt::format(R"(
mesh: {{dp: {0}, tp: {0}}}
tensors:
  x:  {{shape: [{1}, 16], placements: [S(0), R]}}
  w1: {{shape: [16, {1}], placements: [R, S(1)], range: [-0.1, 0.1]}}
  w2: {{shape: [{1}, 16], placements: [R, S(0)], range: [-0.1, 0.1]}}
reference: |
  h = tanh(mm(x, w1))
  y = mm(h, w2)
  dw2 = mm(t(h), y)
  dz = tanh_backward(mm(y, t(w2)), h)
  dx = mm(dz, t(w1))
  dw1 = mm(t(x), dz)
program: |
  inputs = to_local(x)
  h = tanh(mm(inputs, to_local(w1)))
  out = all_reduce(mm(h, to_local(w2)), "sum", "tp")
  y = from_local(out, [S(0), R])
  dw2 = all_reduce(mm(t(h), out), "sum", "dp")
  dz = tanh_backward(mm(out, t(to_local(w2))), h)
  dx_part = mm(dz, t(to_local(w1))){2})",
                     side, 4 * side, reductions);
}

struct Measurement {
  double seconds = 0;
  double cpu_seconds = 0;
  double mebibytes = 0;
};

Measurement measure(const std::string& text) {
  std::fflush(stdout);
  const auto started = std::chrono::steady_clock::now();
  const pid_t child = fork();
  if (child == 0) {
    const ScenarioResult result = ScenarioRunner(builtin_ops(), {}).run(parse_scenario(text, builtin_ops()));
    const bool passed = result.status == Status::pass && result.unchecked.empty();
    if (!passed) fmt::print(stderr, "{}\n", result.failure ? result.failure->message : result.error);
    _exit(passed ? 0 : 1);
  }
  int status = 1;
  rusage usage{};
  if (child < 0 || wait4(child, &status, 0, &usage) < 0 || status != 0) reject("a scenario did not pass");
  const auto seconds = [](const timeval& time) {
    return static_cast<double>(time.tv_sec) + 1e-6 * static_cast<double>(time.tv_usec);
  };
  return {std::chrono::duration<double>(std::chrono::steady_clock::now() - started).count(),
          seconds(usage.ru_utime) + seconds(usage.ru_stime), static_cast<double>(usage.ru_maxrss) / 1024};
}

void run(const std::vector<int>& sides) {
  fmt::print("{:10} {:>7} {:>8} {:>8} {:>8} {:>14}\n", "program", "ranks", "s", "CPU s", "MiB", "s / first's s");
  for (const bool deadlocks : {false, true}) {
    double first = 0;
    for (const int side : sides) {
      const Measurement got = measure(mlp(side, deadlocks));
      if (first == 0) first = got.seconds;
      fmt::print("{:10} {:7} {:8.3f} {:8.3f} {:8.0f} {:14.1f}\n", deadlocks ? "deadlock" : "verified", side * side,
                 got.seconds, got.cpu_seconds, got.mebibytes, got.seconds / first);
    }
  }
}

}  // namespace
}  // namespace shardsim

int main(int argc, char** argv) {
  try {
    std::vector<int> sides;
    for (int i = 1; i < argc; ++i) sides.push_back(std::stoi(argv[i]));
    shardsim::run(sides.empty() ? std::vector{40, 128} : sides);
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
