#include "sim/verify/reference_match.hpp"

#include <algorithm>
#include <cmath>

#include "sim/layout/causes.hpp"
#include "sim/layout/placement_search.hpp"
#include "sim/verify/compare.hpp"

namespace shardsim {
namespace {

DType coarsest_dtype(const Tensor& reference, const Tensors& pieces) {
  DType coarsest = reference.dtype();
  for (const Tensor& piece : pieces) {
    if (piece.defined() && unit_roundoff(piece.dtype()) > unit_roundoff(coarsest)) coarsest = piece.dtype();
  }
  return coarsest;
}

Tensors as_reals(Tensors pieces) {
  for (Tensor& piece : pieces) piece = piece.defined() ? as_real(piece) : piece;
  return pieces;
}

/// The reference within the stated tolerance, and within one that shrinks with its values, since the stated one's
/// absolute part would let any small tensor pass for any other.
struct Bounds {
  Bounds(const Tensor& reference, const Tensors& pieces)
      : dtype(coarsest_dtype(reference, pieces)),
        tolerance(stated_tolerance(dtype)),
        stated(reference, {tolerance, tolerance}) {
    constexpr double kSmall = 0.1;
    double largest = 0;
    for (int64_t i = 0; i < stated.numel(); ++i) {
      if (std::isfinite(stated.at(i))) largest = std::max(largest, std::abs(stated.at(i)));
    }
    if (tolerance > 0 && largest > 0 && largest < kSmall)
      scaled.emplace(reference, Closeness{tolerance, tolerance * largest});
  }

  const Wanted& tightest() const { return scaled ? *scaled : stated; }

  DType dtype;
  double tolerance;
  Wanted stated;
  std::optional<Wanted> scaled;
};

/// The copies of a sub-mesh are replicas, so the first speaks for all.
Diagnosis diagnose_claim(const Wanted& wanted, const TensorSpec& claim, const Tensors& pieces) {
  if (claim.mesh.copies() == 1) return diagnose(wanted, claim.mesh, pieces, claim.placements);
  Tensors first_copy;
  for (int index = 0; index < claim.mesh.size(); ++index) first_copy.push_back(pieces[claim.mesh.member(0, index)]);
  Diagnosis diagnosis = diagnose(wanted, Mesh(claim.mesh.axes()), first_copy, claim.placements);
  for (int& rank : diagnosis.ranks) rank = claim.mesh.member(0, rank);
  return diagnosis;
}

/// Whether a difference within the stated tolerance has a pattern that rounding would not give.
bool is_telling(const Diagnosis& diagnosis, const Wanted& wanted) {
  return wanted.numel() > 2 && diagnosis.cause != Cause::unknown && diagnosis.cause != Cause::one_rank;
}

constexpr const char* kDoubt =
    "it differs from the reference, but both are so small that the tolerance covers it; use larger inputs";

ReferenceMatch search_layout(const std::string& name, const Tensor& reference, const Mesh& mesh,
                             const Tensors& pieces) {
  const Tensors held = as_reals(pieces);
  const Bounds bounds(as_real(reference), held);
  if (std::optional<Placements> layout = find_placements(bounds.tightest(), mesh, held))
    return {.layout = std::move(layout)};
  const Diagnosis diagnosis = diagnose(bounds.tightest(), mesh, held);
  if (bounds.scaled && !is_telling(diagnosis, bounds.stated)) {
    if (std::optional<Placements> layout = find_placements(bounds.stated, mesh, held))
      return {.layout = std::move(layout), .doubt = kDoubt};
  }
  Failure failure{.ranks = diagnosis.ranks, .message = fmt::format("{} {}", name, diagnosis.text)};
  constexpr int64_t kValuesShown = 8;
  const auto first = std::find_if(pieces.begin(), pieces.end(), [](const Tensor& piece) { return piece.defined(); });
  const auto shown =
      diagnosis.ranks.empty() || !pieces[diagnosis.ranks[0]].defined() ? first - pieces.begin() : diagnosis.ranks[0];
  const auto show = [](const Tensor& tensor) {
    return fmt::format("{} {}", describe(tensor), format_values(tensor, kValuesShown));
  };
  failure.details = {{fmt::format("rank {}", shown), show(pieces[shown])}, {"reference", show(reference)}};
  return {std::move(failure)};
}

}  // namespace

ReferenceMatch match_distributed(const std::string& name, const Tensor& reference, const TensorSpec& spec,
                                 const Tensors& pieces, const Tensor& whole) {
  if (whole.shape() != reference.shape() || is_complex(whole.dtype()) != is_complex(reference.dtype()))
    return {Failure{
        .message = fmt::format("{} is {}, but the reference is {}", name, describe(spec.meta), describe(reference))}};
  const Tensors held = as_reals(pieces);
  const Bounds bounds(as_real(reference), held);
  const DType common = is_floating(bounds.dtype) ? DType::float64 : DType::int64;
  const Tensor got = as_real(whole).to(is_floating(whole.dtype()) ? DType::float64 : common);
  const std::optional<Difference> difference =
      compare_within(got, bounds.stated.tensor().to(got.dtype()), bounds.dtype);
  if (!difference && (!bounds.scaled || lies_as(*bounds.scaled, Mesh::of({1}), {got}, {Placement::replicate()})))
    return {.layout = spec.placements};

  const Diagnosis diagnosis = diagnose_claim(bounds.tightest(), spec, held);
  const std::string cause = fmt::format("{} {}", name, diagnosis.text);
  if (!difference && !is_telling(diagnosis, bounds.stated)) return {.layout = spec.placements, .doubt = kDoubt};
  if (!difference) return {Failure{.ranks = diagnosis.ranks, .message = cause}};
  Failure failure = wrong_elements({as_real(whole).as_meta(), spec.mesh, spec.placements}, *difference, name);
  failure.message = "against the reference, " + failure.message;
  if (diagnosis.cause == Cause::unknown) return {std::move(failure)};
  failure.details.emplace(failure.details.begin(), "values", std::exchange(failure.message, cause));
  if (!diagnosis.ranks.empty()) failure.ranks = diagnosis.ranks;
  return {std::move(failure)};
}

ReferenceMatch match_local(const std::string& name, const Tensor& reference, const Mesh& mesh, const Tensors& pieces) {
  try {
    return search_layout(name, reference, mesh, pieces);
  } catch (const LimitExceeded& limit) {
    throw LimitExceeded(
        fmt::format("no layout was found for {}: {}; claim its placements with from_local", name, limit.what()));
  }
}

bool lies_as_claimed(const Tensor& reference, const TensorSpec& claim, const Tensors& pieces) {
  const Tensors held = as_reals(pieces);
  return lies_as(Bounds(as_real(reference), held).stated, claim.mesh, held, claim.placements);
}

std::string likely_cause(const Tensor& reference, const TensorSpec& claim, const Tensors& pieces) {
  if (claim.meta.shape() != reference.shape()) return "";
  const Tensors held = as_reals(pieces);
  const Diagnosis diagnosis = diagnose_claim(Bounds(as_real(reference), held).tightest(), claim, held);
  return diagnosis.cause == Cause::unknown ? "" : diagnosis.text;
}

}  // namespace shardsim
