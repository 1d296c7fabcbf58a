#include "sim/verify/by_hand/final_checks.hpp"

#include <algorithm>

#include "sim/verify/expectations.hpp"
#include "sim/verify/reference_match.hpp"

namespace shardsim::by_hand {
namespace {

[[noreturn]] void unmet(std::vector<int> ranks, std::string message) {
  throw RunFailed({.kind = FailureKind::expectation, .ranks = std::move(ranks), .message = std::move(message)});
}

/// Checks one rank's tensor or number as if it were a whole one.
void check_on_rank(ExpectedTensor expected, const Holdings& holdings, int rank) {
  const Tensor& piece = holdings.pieces[rank];
  const Mesh alone;
  expected.name = fmt::format("rank {}'s {}", rank, holdings.name);
  try {
    const Tensor meta = Tensor::meta(piece.shape(), holdings.number.value_or(piece.dtype()));
    check_expected_tensor(expected, {meta, alone, replicated(alone)}, {piece}, piece);
  } catch (const RunFailed& failed) {
    unmet({rank}, failed.failure().message);
  }
}

void check_locals(const Tensors& locals, const Holdings& holdings) {
  const size_t ranks = holdings.pieces.size();
  const bool by_copy = holdings.spec && locals.size() != ranks && std::ssize(locals) == holdings.spec->mesh.size();
  if (locals.size() != ranks && !by_copy)
    unmet({}, fmt::format("{} has {} pieces, but {} are expected", holdings.name, ranks, locals.size()));
  for (int rank = 0; rank < static_cast<int>(ranks); ++rank) {
    const Tensor& listed = locals[by_copy ? holdings.spec->mesh.index_of(rank) : rank];
    if (listed.defined() != holdings.pieces[rank].defined()) {
      unmet({rank}, fmt::format("rank {} {} {}, but {} is expected", rank, listed.defined() ? "has no tensor" : "binds",
                                holdings.name, listed.defined() ? "one" : "null"));
    }
    if (listed.defined())
      check_on_rank({.name = {}, .shape = {}, .dtype = {}, .placements = {}, .values = listed, .locals = {}}, holdings,
                    rank);
  }
}

void check_local_placements(const Placements& wanted, const Mesh& mesh, const Holdings& holdings,
                            const Tensor& reference) {
  const Tensor& first =
      *std::find_if(holdings.pieces.begin(), holdings.pieces.end(), [](const Tensor& t) { return t.defined(); });
  if (!reference.defined() && wanted != replicated(mesh))
    unmet({}, fmt::format("{} is a local tensor, which has placements only beside a reference", holdings.name));
  const Tensor& whole = reference.defined() ? reference : first;
  const TensorSpec claim{whole.as_meta(), mesh, checked_placements(wanted, whole, mesh)};
  if (!lies_as_claimed(whole, claim, holdings.pieces))
    unmet({}, fmt::format("{} does not lie as {}, which is expected", holdings.name, to_string(wanted)));
}

void check_holdings(ExpectedTensor expected, const Mesh& mesh, const Holdings& holdings, const Tensor& reference) {
  if (const std::optional<Tensors> locals = std::exchange(expected.locals, {})) {
    check_locals(*locals, holdings);
    if (!expected.shape && !expected.dtype && !expected.placements && !expected.values.defined()) return;
  }
  if (holdings.spec) return check_expected_tensor(expected, *holdings.spec, holdings.pieces, holdings.whole);
  if (std::none_of(holdings.pieces.begin(), holdings.pieces.end(),
                   [](const Tensor& piece) { return piece.defined(); })) {
    if (holdings.is_none) return;
    unmet({}, fmt::format("no rank binds {} to a tensor or a number in the end", holdings.name));
  }
  if (const std::optional<Placements> placements = std::exchange(expected.placements, {}))
    check_local_placements(*placements, mesh, holdings, reference);
  for (int rank = 0; rank < mesh.size(); ++rank) {
    if (holdings.pieces[rank].defined()) check_on_rank(expected, holdings, rank);
  }
}

}  // namespace

void compare_with_reference(const Mesh& mesh, const std::vector<Holdings>& all, const ReferenceValues& reference,
                            std::vector<std::pair<std::string, Placements>>& layouts, std::vector<Unchecked>& unchecked,
                            FunctionRef<void()> on_name) {
  std::optional<Failure> earliest;
  bool compared = false;
  for (const Holdings& holdings : all) {
    const auto found = reference.find(holdings.name);
    if (found == reference.end()) continue;
    on_name();
    const auto& [wanted, is_random] = found->second;
    // A rank that never bound the name may still hold the input of that name.
    Tensors pieces = holdings.pieces;
    for (size_t rank = 0; rank < pieces.size(); ++rank) {
      if (holdings.lines[rank] <= 0) pieces[rank] = {};
    }
    const bool is_held =
        !holdings.number && std::any_of(pieces.begin(), pieces.end(), [](const Tensor& t) { return t.defined(); });
    if (!wanted.defined() || !is_held || is_random) {
      unchecked.push_back(
          {holdings.name, !wanted.defined() ? "the reference binds it to a list; unpack that"
                          : !is_held        ? "the reference binds it to a tensor, but no rank does"
                                            : "its reference depends on random draws, which the ranks do not repeat"});
      continue;
    }
    compared = true;
    ReferenceMatch match =
        holdings.spec ? match_distributed(holdings.name, wanted, *holdings.spec, holdings.pieces, holdings.whole)
                      : match_local(holdings.name, wanted, mesh, pieces);
    if (match.layout) layouts.emplace_back(holdings.name, std::move(*match.layout));
    if (!match.doubt.empty()) unchecked.push_back({holdings.name, std::move(match.doubt)});
    if (!match.failure) continue;
    match.failure->line = holdings.last_line(match.failure->ranks);
    if (!earliest || match.failure->line < earliest->line) earliest = std::move(match.failure);
  }
  if (earliest) throw RunFailed(std::move(*earliest));
  if (compared) return;
  const bool has_reason = !unchecked.empty();
  reject("nothing can be compared with the reference: {}",
         has_reason ? fmt::format("for {}, {}", unchecked.back().subject, unchecked.back().reason)
                    : "no name is bound to a tensor by both programs");
}

std::string cause_of_false_claim(const ReferenceValue& wanted, const TensorSpec& claimed, const Tensors& pieces) {
  return !wanted.tensor.defined() || wanted.random ? "" : likely_cause(wanted.tensor, claimed, pieces);
}

void check_expected(const ExpectedTensor& expected, const Mesh& mesh, const Holdings& holdings,
                    const Tensor& reference) {
  try {
    check_holdings(expected, mesh, holdings, reference);
  } catch (const RunFailed& failed) {
    Failure failure = failed.failure();
    failure.line = holdings.last_line(failure.ranks);
    throw RunFailed(std::move(failure));
  }
}

}  // namespace shardsim::by_hand
