// test::mishap(x, what, process) returns x. On that process of the job, its first call also does `what`.

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "sim/plugin/plugin.hpp"

namespace {

using namespace shardsim;

int own_process() {
  const char* number = std::getenv("OMPI_COMM_WORLD_RANK");
  return number == nullptr ? 0 : std::atoi(number);
}

void compute_for(std::chrono::seconds duration) {
  const auto end = std::chrono::steady_clock::now() + duration;
  while (std::chrono::steady_clock::now() < end) continue;
}

/// Tells the test that this process is here: its id, and its launcher's.
void leave_ids() {
  if (std::FILE* file = std::fopen("ids.new", "w")) {
    std::fprintf(file, "%d %d\n", getpid(), getppid());
    std::fclose(file);
    std::rename("ids.new", "ids");
  }
}

void suffer(std::string_view what) {
  leave_ids();
  if (what == "stop") kill(getpid(), SIGSTOP);
  if (what == "die") kill(getpid(), SIGKILL);
  if (what == "compute") compute_for(std::chrono::seconds(4));
  while (what == "block") pause();
}

}  // namespace

SHARDSIM_PLUGIN(registry) {
  registry.define("test::mishap(Tensor x, str what, int process) -> Tensor")
      .shapes([](const Call& call) -> Tensors { return {call.tensor("x")}; })
      .kernel([](const Call& call) -> Tensors {
        static std::atomic<bool> happened = false;
        if (call.integer("process") == own_process() && !happened.exchange(true)) suffer(call.string("what"));
        return {call.tensor("x")};
      });
}
