#pragma once

#include <optional>
#include <string>
#include <vector>

#include "collectives/transport.hpp"

namespace shardsim {

/// For a program that does nothing but run shardsim: ends OpenBLAS's idle threads, and has `malloc` keep freed memory.
void tune_process();

/// Moves every process to the best BLAS kernel that all can run, so that results do not depend on the
/// host. Returns a warning if bits may still differ, else nothing. No other thread may be computing.
std::string agree_on_kernels(Transport& job);

/// The best OpenBLAS kernel that runs wherever one of `kernels` does.
std::string common_kernel(const std::vector<std::string>& kernels);

/// Divides the cores among the processes that may run on the same ones, unless `threads` is given.
void share_cores(Transport& job, std::optional<int> threads);

/// What every job does at its start: `agree_on_kernels`, whose warning process 0 prints, and `share_cores`.
void prepare_job(Transport& job, std::optional<int> threads = std::nullopt);

}  // namespace shardsim
