#include "collectives/launcher.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <string_view>
#include <utility>

#include "collectives/transport.hpp"

namespace shardsim {
namespace {

int number_in(const char* value) { return value == nullptr ? 0 : static_cast<int>(std::strtol(value, nullptr, 10)); }

}  // namespace

Launch launch_in_environment() {
  // Open MPI, Hydra, and Slurm, whose count for the step it is: a batch script itself is one process.
  constexpr std::pair<const char*, const char*> kCountAndRank[] = {{"OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"},
                                                                   {"PMI_SIZE", "PMI_RANK"},
                                                                   {"SLURM_STEP_NUM_TASKS", "SLURM_PROCID"}};
  const char* pmix_rank = std::getenv("PMIX_RANK");
  for (const auto& [count_name, rank_name] : kCountAndRank) {
    const char* count = std::getenv(count_name);
    // prterun inside a Slurm step leaves the step's variables, which describe its daemons.
    if (count == nullptr || (std::string_view(count_name).starts_with("SLURM") && std::getenv("PRTE_LAUNCHED")))
      continue;
    return {std::max(number_in(count), 1), number_in(std::getenv(rank_name)), fmt::format("{}={}", count_name, count)};
  }
  if (pmix_rank == nullptr) return {};
  return {0, number_in(pmix_rank), fmt::format("PMIX_RANK={}", pmix_rank)};
}

bool launched_by_mpi() { return launch_in_environment().processes != 1; }

bool is_one_of_launched_copies() {
  constexpr std::string_view kLaunchers[] = {"mpirun", "mpiexec", "orte", "prte", "hydra_", "slurmstepd"};
  if (!launched_by_mpi()) return false;
  std::string parent;
  std::getline(std::ifstream(fmt::format("/proc/{}/comm", getppid())), parent);
  return std::any_of(std::begin(kLaunchers), std::end(kLaunchers),
                     [&](std::string_view name) { return parent.starts_with(name); });
}

}  // namespace shardsim
