#include "sim/verify/expectations.hpp"

#include <algorithm>
#include <string_view>
#include <unordered_map>

namespace shardsim {
namespace {

[[noreturn]] void unmet(std::string message) {
  throw RunFailed({.kind = FailureKind::expectation, .message = std::move(message)});
}

int line_that_binds(const Program& program, const std::string& name) {
  const auto binds = [&](const Line& line) {
    return std::count(line.statement.targets.begin(), line.statement.targets.end(), name) > 0;
  };
  const auto found = std::find_if(program.rbegin(), program.rend(), binds);
  return found == program.rend() ? 0 : found->number;
}

/// `listed` is flat. Integers are compared as they were written, and floats as the dtype would hold them.
std::optional<Difference> compare_listed(const Tensor& got, const Tensor& listed, DType dtype,
                                         const std::string& subject) {
  // As in `values`: real numbers, or twice as many for both parts of each.
  if (is_complex(got.dtype()) && listed.numel() == 2 * got.numel())
    return compare_within(got, as_complex(listed.to(DType::float64).reshape(as_real(got).shape())), dtype);
  if (listed.numel() != got.numel())
    unmet(fmt::format("{} has {} elements, but {} are expected", subject, got.numel(), listed.numel()));
  return compare_within(got, listed.reshape(got.shape()).to(is_floating(got.dtype()) ? DType::float64 : listed.dtype()),
                        dtype);
}

void check_values(const ExpectedTensor& expected, const TensorSpec& spec, const Tensor& value, DType dtype) {
  const auto difference =
      expected.values.defined() ? compare_listed(value, expected.values, dtype, expected.name) : std::nullopt;
  if (!difference) return;
  Failure failure = wrong_elements(spec, *difference, expected.name);
  failure.kind = FailureKind::expectation;
  failure.message = "against `expect`, " + failure.message;
  throw RunFailed(std::move(failure));
}

void check_locals(const ExpectedTensor& expected, const TensorSpec& spec, const Tensors& pieces) {
  const Tensors& locals = *expected.locals;
  const bool by_copy = locals.size() != pieces.size();
  if (by_copy && std::ssize(locals) != spec.mesh.size())
    unmet(fmt::format("{} has {} pieces, but {} are expected", expected.name, pieces.size(), locals.size()));
  for (int rank = 0; rank < std::ssize(pieces); ++rank) {
    const std::string subject = fmt::format("rank {}'s piece of {}", rank, expected.name);
    if (const auto difference = compare_listed(pieces[rank], locals[by_copy ? spec.mesh.index_of(rank) : rank],
                                               spec.meta.dtype(), subject)) {
      throw RunFailed({.kind = FailureKind::expectation,
                       .ranks = {rank},
                       .message = fmt::format("{} is {} at {}, but {} is expected", subject, to_string(difference->got),
                                              to_string(unravel(difference->positions[0], pieces[rank].shape())),
                                              to_string(difference->want))});
    }
  }
}

void check_metadata(const ExpectedTensor& expected, const TensorSpec& spec) {
  const auto require = [&](bool holds, const std::string& wanted) {
    if (!holds) unmet(fmt::format("{} is {}, but {} is expected", expected.name, to_string(spec), wanted));
  };
  if (expected.shape) require(*expected.shape == spec.meta.shape(), "shape " + to_string(*expected.shape));
  if (expected.dtype) require(*expected.dtype == spec.meta.dtype(), std::string(to_string(*expected.dtype)));
  if (!expected.placements) return;
  Placements placements = *expected.placements;
  for (Placement& placement : placements) placement.dim += placement.dim < 0 ? spec.meta.ndim() : 0;
  try {
    placements = resolve_shard_order(placements, spec.meta.shape(), spec.mesh);
  } catch (const Refusal& refusal) {
    unmet(fmt::format("{}: {}", expected.name, refusal.what()));
  }
  require(placements == spec.placements, to_string(placements));
}

/// Where the final report has each name.
struct Shown {
  const Value* value = nullptr;
  size_t step = 0;
};
using ShownByName = std::unordered_map<std::string_view, Shown>;

ShownByName index_names(const LineReport& report) {
  ShownByName names;
  for (const auto& [name, value] : report.after) names[name].value = &value;
  for (size_t index = 0; index < report.steps.size(); ++index) {
    const auto found = names.find(report.steps[index].name);
    if (report.steps[index].kind == Step::Kind::show && found != names.end()) found->second.step = index;
  }
  return names;
}

void check_name(const Scenario& scenario, const ExpectedTensor& expected, const std::vector<LineReport>& reports,
                const ShownByName& names, Judge& judge, const RankProgram& program) {
  const auto bound = names.find(expected.name);
  if (bound == names.end()) unmet(fmt::format("{} is not bound at the end", expected.name));
  const Value& value = *bound->second.value;
  if (value.is_none()) return;
  if (value.is_number()) {
    const DType dtype = program.number_dtype(expected.name);
    const Tensor number = Tensor::full({}, value.number(), value.number().dtype());
    const TensorSpec spec{Tensor::meta({}, dtype), scenario.mesh, replicated(scenario.mesh)};
    check_metadata(expected, spec);
    if (expected.locals) check_locals(expected, spec, Tensors(static_cast<size_t>(scenario.mesh.size()), number));
    return check_values(expected, spec, number, dtype);
  }
  if (!value.is_tensor()) unmet(fmt::format("{} is neither a tensor nor a number", expected.name));

  const size_t index = bound->second.step;
  const TensorSpec& spec = reports[0].steps[index].outputs[0].spec;
  const Tensors pieces = collect_pieces(
      spec, reports, [&](const LineReport& r) -> const Tensors& { return r.steps[index].outputs[0].pieces; });
  check_expected_tensor(expected, spec, pieces, judge.value(value.tensor().id));
}

std::string describe(const ExpectedFailure& expected) {
  return std::string(to_string(expected.kind)) + (expected.line ? fmt::format(" at line {}", *expected.line) : "") +
         (expected.ranks ? " on " + describe_ranks(*expected.ranks) : "");
}

}  // namespace

void check_expected_tensor(const ExpectedTensor& expected, const TensorSpec& spec, const Tensors& pieces,
                           const Tensor& value) {
  check_metadata(expected, spec);
  check_values(expected, spec, value, spec.meta.dtype());
  if (expected.locals) check_locals(expected, spec, pieces);
}

void check_expectations(const Scenario& scenario, const std::vector<LineReport>& reports, Judge& judge,
                        RankProgram& program) {
  const ShownByName names = index_names(reports[0]);
  for (const ExpectedTensor& expected : scenario.expect.tensors) {
    try {
      check_name(scenario, expected, reports, names, judge, program);
    } catch (const RunFailed& failed) {
      Failure failure = failed.failure();
      failure.line = line_that_binds(scenario.program, expected.name);
      throw RunFailed(std::move(failure));
    }
  }
  check_max_traffic(scenario.expect, program.dispatcher().executor().total_cost().traffic, reports[0].line);
}

void check_max_traffic(const Expectations& expect, int64_t traffic, int line) {
  if (!expect.max_traffic || traffic <= *expect.max_traffic) return;
  throw RunFailed({FailureKind::expectation,
                   line,
                   {},
                   fmt::format("the program moved {} bytes, but max_traffic is {}", traffic, *expect.max_traffic)});
}

bool ends_as_expected(const std::optional<ExpectedFailure>& expected, std::optional<Failure>& failure) {
  if (!expected) return !failure;
  if (!failure) {
    failure = {.kind = FailureKind::expectation,
               .message = fmt::format("nothing failed, but {} is expected", describe(*expected))};
    return false;
  }
  std::vector<int> ranks = expected->ranks.value_or(failure->ranks);
  std::sort(ranks.begin(), ranks.end());
  if (failure->kind == expected->kind && failure->line == expected->line.value_or(failure->line) &&
      ranks == failure->ranks)
    return true;
  failure->details.emplace_back("expected", describe(*expected));
  return false;
}

}  // namespace shardsim
