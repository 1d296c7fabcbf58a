#include "sim/layout/causes.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <set>

#include "sim/layout/placement_search.hpp"
#include "sim/runtime/failure.hpp"
#include "tensor/layout.hpp"

namespace shardsim {
namespace {

constexpr std::array<std::string_view, 7> kCauseNames = {
    "", "missing-sum", "missing-average", "scaled", "permuted", "one-rank", "stale"};
constexpr std::string_view kPermuted = "holds the right blocks in the wrong order";
constexpr std::string_view kStale = "still holds an earlier value";

struct Factor {
  double value = 1;
  /// `exactly 2`, `exactly 1/4` or `0.731`.
  std::string text;
};

/// The simple fraction near `estimate`, if there is one, and then the estimate itself.
std::vector<Factor> factors_near(double estimate) {
  constexpr int kLargestDenominator = 16;
  if (!std::isfinite(estimate) || estimate == 0) return {};
  std::vector<Factor> factors;
  const bool small = std::abs(estimate) < 1;
  const double large = small ? 1 / estimate : estimate;
  for (int denominator = 1; denominator <= kLargestDenominator && factors.empty(); ++denominator) {
    const double numerator = std::round(large * denominator);
    const double leeway = denominator == 1 ? 0.02 : 1e-4;
    if (std::abs(numerator / denominator - large) > leeway * std::abs(large) || numerator == denominator) continue;
    const double above = std::copysign(small ? denominator : numerator, estimate);
    const double below = std::abs(small ? numerator : denominator);
    factors.push_back(
        {above / below, fmt::format(fmt::runtime(below == 1 ? "exactly {}" : "exactly {}/{}"), above, below)});
  }
  factors.push_back({estimate, fmt::format("{:.4g}", estimate)});
  return factors;
}

Diagnosis scaled_by(const Factor& factor) {
  return {Cause::scaled, fmt::format("is {} times the reference", factor.text), {}, factor.value};
}

Diagnosis wrong_on(std::vector<int> ranks) {
  return {Cause::one_rank, fmt::format("is wrong on {} alone", describe_ranks(ranks)), std::move(ranks)};
}

Diagnosis not_reduced(bool averaged, const std::string& over) {
  return {averaged ? Cause::missing_average : Cause::missing_sum,
          fmt::format("becomes right when {} over {}", averaged ? "averaged" : "summed", over)};
}

/// Whether the pieces are parts of the whole that cover it, in whatever order.
bool are_all_parts(const Sites& sites, int64_t numel) {
  return std::all_of(sites.begin(), sites.end(), [](const auto& site) { return site.has_value(); }) &&
         covers(sites, numel);
}

// On a mesh.

/// A diagnosis is a courtesy, so a search that gives up has just found nothing.
std::optional<Placements> try_to_find(const Wanted& wanted, const Mesh& mesh, const Tensors& pieces) {
  try {
    return find_placements(wanted, mesh, pieces);
  } catch (const LimitExceeded&) {
    return std::nullopt;
  }
}

/// The pieces are right under `found`, but were claimed to lie otherwise.
Diagnosis claimed_otherwise(const Mesh& mesh, const Placements& claimed, const Placements& found) {
  std::array<std::string, 2> axes;
  bool differs_otherwise = false;
  for (int axis = 0; axis < mesh.ndim(); ++axis) {
    if (found[axis] == claimed[axis] || mesh.size(axis) == 1) continue;
    differs_otherwise = differs_otherwise || !found[axis].is_partial() || !claimed[axis].is_replicate();
    std::string& names = axes[found[axis].is_partial(Reduction::avg) ? 1 : 0];
    names += (names.empty() ? "" : " and ") + mesh.axes()[axis].name;
  }
  if (!differs_otherwise) {
    if (axes[0].empty()) return not_reduced(true, axes[1]);
    return not_reduced(false, axes[1].empty() ? axes[0] : fmt::format("{} and averaged over {}", axes[0], axes[1]));
  }
  if (has_partial(found) || has_partial(claimed)) return {.text = fmt::format("lies as {}", to_string(found))};
  return {Cause::permuted, fmt::format("{}: it lies as {}", kPermuted, to_string(found))};
}

/// Guesses at a common factor. Each element of the whole is held, or added up, by some subset of the mesh's axes.
std::vector<double> estimate_factors(const Wanted& wanted, const Mesh& mesh, const Tensors& pieces) {
  double sum = 0, squares = 0, wanted_sum = 0, wanted_squares = 0, bound = 0;
  for (int64_t i = 0; i < wanted.numel(); ++i) {
    wanted_sum += wanted.at(i);
    wanted_squares += wanted.at(i) * wanted.at(i);
  }
  std::map<std::pair<const std::byte*, Shape>, std::pair<double, double>> known;
  for (const Tensor& piece : pieces) {
    if (!piece.defined()) continue;
    const auto [totals, is_new] = known.try_emplace({piece.data(), piece.shape()});
    for (const double value : is_new ? piece.to_doubles() : std::vector<double>()) {
      totals->second.first += value;
      totals->second.second += value * value;
    }
    sum += totals->second.first;
    squares += totals->second.second;
    ++bound;
  }
  std::set<double> copies = {1};
  for (int axis = 0; axis < mesh.ndim(); ++axis) {
    for (const double count : std::set(copies)) copies.insert(count * mesh.size(axis));
  }
  std::vector<double> estimates;
  for (const double count : copies) {
    if (count <= bound)
      estimates.push_back(std::copysign(std::sqrt(squares / wanted_squares / count), sum * wanted_sum));
  }
  // Pending pieces have no such norm. Fewer copies come last, as they read replicas as terms of a sum.
  std::reverse(estimates.begin(), estimates.end());
  for (const double count : copies) estimates.push_back(sum / wanted_sum / count);
  return estimates;
}

std::optional<Diagnosis> find_factor(const Wanted& wanted, const Mesh& mesh, const Tensors& pieces,
                                     const std::optional<Placements>& claimed) {
  std::optional<Diagnosis> with_pending;
  for (const double estimate : estimate_factors(wanted, mesh, pieces)) {
    for (const Factor& factor : factors_near(estimate)) {
      const Wanted scaled = wanted.times(factor.value);
      if (claimed) {
        if (lies_as(scaled, mesh, pieces, *claimed)) return scaled_by(factor);
      } else if (const std::optional<Placements> found = try_to_find(scaled, mesh, pieces)) {
        if (!has_partial(*found)) return scaled_by(factor);
        if (!with_pending) with_pending = scaled_by(factor);
      }
    }
  }
  return with_pending;
}

// At sites.

/// The distinct pieces of each site, added up.
struct Overlap {
  std::vector<double> sums;
  /// Of all pieces, each counted once for each rank that holds it.
  std::vector<double> means;
  std::vector<char> held;
  bool pieces_differ = false;
};

Overlap overlap_of(const SitedPieces& held, int64_t numel) {
  const auto size = static_cast<size_t>(numel);
  Overlap overlap{std::vector<double>(size), std::vector<double>(size), std::vector<char>(size)};
  std::vector<double> counts(size);
  std::multimap<uint64_t, size_t> seen;
  for (size_t i = 0; i < held.pieces.size(); ++i) {
    const uint64_t hash = digest(held.pieces[i]);
    const auto [first, last] = seen.equal_range(hash);
    const bool repeats =
        std::any_of(first, last, [&](const auto& one) { return held.sites[one.second] == held.sites[i]; });
    if (!repeats) seen.emplace(hash, i);
    const std::vector<double> values = held.pieces[i].to_doubles();
    const auto weight = static_cast<double>(std::max<size_t>(held.holders.at(i).size(), 1));
    held.sites[i]->all([&](int64_t in_piece, int64_t position) {
      overlap.pieces_differ = overlap.pieces_differ || (!repeats && overlap.held[position] != 0);
      overlap.sums[position] += repeats ? 0 : values[in_piece];
      overlap.means[position] += weight * values[in_piece];
      counts[position] += weight;
      overlap.held[position] = 1;
      return true;
    });
  }
  for (size_t i = 0; i < size; ++i) overlap.means[i] /= std::max(counts[i], 1.0);
  return overlap;
}

/// Whether `values` fit wherever some piece lies.
bool fit_where_held(const Wanted& wanted, std::vector<double> values, const std::vector<char>& held) {
  for (int64_t i = 0; i < wanted.numel(); ++i) values[i] = held[i] != 0 ? values[i] : wanted.at(i);
  const Shape flat = {wanted.numel()};
  return misfits(wanted, {Tensor::of(flat, values, DType::float64)}, {PieceSite::all_of(flat)}).pieces.empty();
}

/// By least squares.
std::vector<Factor> factors_of(const Wanted& wanted, const std::vector<double>& values, const std::vector<char>& held) {
  double products = 0, squares = 0;
  for (int64_t i = 0; i < wanted.numel(); ++i) {
    if (held[i] == 0 || !std::isfinite(wanted.at(i))) continue;
    products += values[i] * wanted.at(i);
    squares += wanted.at(i) * wanted.at(i);
  }
  return factors_near(products / squares);
}

std::vector<int> holders_of(const SitedPieces& held, const std::vector<int>& pieces) {
  std::set<int> ranks;
  for (const int piece : pieces) ranks.insert(held.holders.at(piece).begin(), held.holders[piece].end());
  return {ranks.begin(), ranks.end()};
}

/// The groups that would make the reduction: each has one holder of every term at one site. None if they are unclear.
std::set<std::set<int>> reducing_groups(const SitedPieces& held) {
  using Terms = std::map<uint64_t, std::set<int>>;
  std::map<std::vector<Shape>, Terms> by_site;
  for (size_t i = 0; i < held.pieces.size(); ++i)
    by_site[held.sites[i]->indices][digest(held.pieces[i])].insert(held.holders[i].begin(), held.holders[i].end());
  std::set<std::set<int>> groups;
  for (const auto& [site, terms] : by_site) {
    std::vector<std::set<int>> here(terms.begin()->second.size());
    for (const auto& [hash, holders] : terms) {
      if (holders.size() != here.size()) return {};
      auto group = here.begin();
      for (const int rank : holders) (group++)->insert(rank);
    }
    if (here.empty() || here[0].size() < 2) return {};
    groups.insert(here.begin(), here.end());
  }
  return groups;
}

std::string describe_reducers(const SitedPieces& held, const std::vector<int>& ranks) {
  std::vector<std::string> names;
  for (const std::set<int>& group : reducing_groups(held))
    names.push_back(describe_ranks({group.begin(), group.end()}));
  if (names.size() < 2) return describe_ranks(ranks);
  if (names.size() == 2) return fmt::format("{} and over {}", names[0], names[1]);
  return fmt::format("{} and over {} such groups", names[0], names.size() - 1);
}

/// The causes that all pieces share: a reduction that is missing, or a factor.
std::optional<Diagnosis> common_cause(const Wanted& wanted, const SitedPieces& held, const std::vector<int>& ranks) {
  const Overlap overlap = overlap_of(held, wanted.numel());
  const std::string over = describe_reducers(held, ranks);
  if (overlap.pieces_differ) {
    if (fit_where_held(wanted, overlap.sums, overlap.held)) return not_reduced(false, over);
    if (fit_where_held(wanted, overlap.means, overlap.held)) return not_reduced(true, over);
  }
  // What is zero but for rounding has no multiples to speak of, and one element is some multiple of any other.
  if (fit_where_held(wanted, std::vector<double>(overlap.sums.size()), overlap.held)) return std::nullopt;
  const auto telling = [&](const Factor& factor) { return wanted.numel() > 1 || factor.text.starts_with("exactly"); };
  for (const Factor& factor : factors_of(wanted, overlap.means, overlap.held)) {
    if (telling(factor) && misfits(wanted.times(factor.value), held.pieces, held.sites).pieces.empty())
      return scaled_by(factor);
  }
  if (!overlap.pieces_differ) return std::nullopt;
  for (const Factor& factor : factors_of(wanted, overlap.sums, overlap.held)) {
    if (!telling(factor) || !fit_where_held(wanted.times(factor.value), overlap.sums, overlap.held)) continue;
    const std::string text = fmt::format("{} when summed over {}", scaled_by(factor).text, over);
    return Diagnosis{Cause::missing_sum, text, {}, factor.value};
  }
  return std::nullopt;
}

}  // namespace

std::string_view to_string(Cause cause) { return kCauseNames.at(static_cast<size_t>(cause)); }

Diagnosis diagnose(const Wanted& wanted, const Mesh& mesh, const Tensors& pieces,
                   const std::optional<Placements>& claimed, const Tensors& earlier) {
  const std::optional<Placements> found = claimed ? try_to_find(wanted, mesh, pieces) : std::nullopt;
  // An average that should have been a sum also reads as terms of a sum, but the factor says more.
  if (std::optional<Diagnosis> scaled = find_factor(wanted, mesh, pieces, claimed)) return *scaled;
  if (found) return claimed_otherwise(mesh, *claimed, *found);
  for (const Tensor& value : earlier) {
    if (value.shape() != wanted.shape()) continue;
    const Wanted old(value, wanted.closeness());
    if (claimed ? lies_as(old, mesh, pieces, *claimed) : try_to_find(old, mesh, pieces).has_value())
      return {Cause::stale, std::string(kStale)};
  }

  std::vector<int> ranks;
  Tensors bound;
  for (int rank = 0; rank < mesh.size(); ++rank) {
    if (!pieces[rank].defined()) continue;
    ranks.push_back(rank);
    bound.push_back(pieces[rank]);
  }
  const Sites sites = locate_pieces(wanted, bound, true);
  if (are_all_parts(sites, wanted.numel())) return {Cause::permuted, std::string(kPermuted)};
  std::vector<int> lost;
  for (size_t i = 0; i < sites.size(); ++i) {
    if (!sites[i]) lost.push_back(ranks[i]);
  }
  if (lost.size() == 1 && ranks.size() > 1) return wrong_on(lost);
  return {.text = claimed ? "is not the reference" : "is not the reference under any layout",
          .ranks = lost.size() < ranks.size() ? lost : std::vector<int>()};
}

Misfits misfits(const Wanted& wanted, const Tensors& pieces, const Sites& sites) {
  if (pieces.size() == 1 && sites.at(0) && sites[0]->is_all(wanted.numel()) && wanted.surely_admits(pieces[0]))
    return {};
  Misfits found;
  Misfits pooled;
  double worst = -1, worst_admitted = -1, squares = 0, count = 0;
  for (int i = 0; i < std::ssize(pieces); ++i) {
    pooled.pieces.push_back(i);
    bool fits = sites.at(i).has_value();
    if (fits) {
      check_site(*sites[i], pieces[i], wanted.numel());
      const Reals values(pieces[i]);
      sites[i]->all([&](int64_t in_piece, int64_t position) {
        const double got = values[in_piece];
        const double error = std::abs(got - wanted.at(position)) - wanted.allowance(position);
        const bool admitted = wanted.admits(position, got);
        fits = fits && admitted;
        count += 1;
        squares += admitted && error > 0 ? error * error : 0;
        double& record = admitted ? worst_admitted : worst;
        if (error > record || (!admitted && std::isnan(error))) {
          record = std::isnan(error) ? INFINITY : error;
          (admitted ? pooled : found).position = position;
          (admitted ? pooled : found).got = got;
        }
        return true;
      });
    }
    if (!fits) found.pieces.push_back(i);
  }
  const double bound = wanted.closeness().root_mean_square;
  return found.pieces.empty() && squares > bound * bound * count ? pooled : found;
}

Diagnosis diagnose(const Wanted& wanted, const SitedPieces& held, const Tensors& earlier) {
  std::vector<int> all(held.pieces.size());
  std::iota(all.begin(), all.end(), 0);
  const std::vector<int> ranks = holders_of(held, all);
  const std::vector<int> wrong = misfits(wanted, held.pieces, held.sites).pieces;
  const auto blaming = [&](Diagnosis diagnosis) {
    diagnosis.ranks = holders_of(held, wrong);
    return diagnosis;
  };
  const bool all_sited = std::all_of(held.sites.begin(), held.sites.end(), [](const auto& s) { return s.has_value(); });
  if (all_sited) {
    if (std::optional<Diagnosis> common = common_cause(wanted, held, ranks)) return blaming(*common);
    for (const Tensor& value : earlier) {
      const std::vector<int> fresh = misfits(Wanted(value, wanted.closeness()), held.pieces, held.sites).pieces;
      const auto is_fresh = [&](int piece) { return std::binary_search(fresh.begin(), fresh.end(), piece); };
      if (std::none_of(wrong.begin(), wrong.end(), is_fresh)) return blaming({Cause::stale, std::string(kStale)});
    }
    if (are_all_parts(locate_pieces(wanted, held.pieces, wanted.shape().size() > 1), wanted.numel()))
      return blaming({Cause::permuted, std::string(kPermuted)});
  }
  if (const std::vector<int> culprits = holders_of(held, wrong); culprits.size() == 1 && ranks.size() > 1)
    return wrong_on(culprits);
  return blaming({.text = all_sited ? "is not the reference" : "is not the reference under any layout"});
}

}  // namespace shardsim
