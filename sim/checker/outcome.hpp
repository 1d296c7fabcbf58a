#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "collectives/transport.hpp"
#include "sim/report/outcome.hpp"

namespace shardsim {

/// `timed_outcome` for the checker, whose invalid rows have an empty list of rules.
Outcome guarded(const std::string& name, const SourceLocation& source, FunctionRef<void(Outcome&, Node& json)> work);

/// The same for a record that should be a rule file.
Outcome guarded(const Record& record, std::string_view filter,
                FunctionRef<void(const Node& root, Outcome&, Node& json)> work);

/// For work that has no records and may have no end, as the fuzzer's.
/// Computes outcomes 0 to `count - 1` on all threads of all processes, which all make this call. Process 0
/// consumes them in order, and ends the work early by returning false. A terminal shows progress.
/// Tasks of greater `weight` start first, so that no core ends on a long one alone.
void spread_over_job(Transport& job, int64_t count, FunctionRef<Outcome(int64_t)> compute,
                     FunctionRef<bool(Outcome)> consume, const std::function<int(int64_t)>& weight = {});

}  // namespace shardsim
