#pragma once

#include <cstdint>

namespace shardsim {

/// Deals ranks to processes in blocks of nearly equal size. There are at most as many processes as ranks.
struct Hosting {
  int ranks = 1;
  int processes = 1;

  int first_rank(int process) const { return static_cast<int>((int64_t{process} * ranks + processes - 1) / processes); }
  int rank_count(int process) const { return first_rank(process + 1) - first_rank(process); }
  int process_of(int rank) const { return static_cast<int>(int64_t{rank} * processes / ranks); }
};

}  // namespace shardsim
