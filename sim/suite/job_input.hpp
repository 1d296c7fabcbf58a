#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "collectives/transport.hpp"
#include "sim/scenario/records.hpp"

namespace shardsim {

/// Whether every process of the job holds these records, and the same hash of its `settings`.
bool all_have_the_same(Transport& job, const std::vector<Record>& records, uint64_t settings = 0);

/// `find_records` on every process. Rejects a job whose processes see different files.
std::vector<Record> find_records_together(Transport& job, const std::vector<std::string>& paths);

}  // namespace shardsim
