#pragma once

#include <optional>
#include <vector>

#include "sim/verify/judge.hpp"
#include "sim/verify/rank_program.hpp"

namespace shardsim {

/// Throws RunFailed unless one entry of `expect.tensors` holds for a tensor with these pieces and this whole value.
void check_expected_tensor(const ExpectedTensor& expected, const TensorSpec& spec, const Tensors& pieces,
                           const Tensor& value);

/// Throws RunFailed unless `expect.tensors` and `max_traffic` hold. `reports` are those of
/// `RankProgram::show_expected`, already verified, and `program` is rank 0's.
void check_expectations(const Scenario& scenario, const std::vector<LineReport>& reports, Judge& judge,
                        RankProgram& program);

void check_max_traffic(const Expectations& expect, int64_t traffic, int line);

/// Whether the run ended as the scenario expects. If not, `failure` is made to say so.
bool ends_as_expected(const std::optional<ExpectedFailure>& expected, std::optional<Failure>& failure);

}  // namespace shardsim
