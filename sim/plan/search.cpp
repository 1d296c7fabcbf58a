#include "sim/plan/search.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "sim/plan/branching.hpp"
#include "sim/plan/memory_prices.hpp"
#include "sim/plan/seam_bound.hpp"
#include "sim/plan/splicing.hpp"

namespace shardsim::planning {
namespace {

constexpr Network::Memory kPriced = Network::Memory::priced;

constexpr Effort kQuick{48, 0.002};
constexpr Effort kThorough{200, 1e-9};
constexpr Effort kUnfolded{48, 0.003};
/// All sweeps of the unfolded network together take about this many additions at most.
constexpr double kUnfoldedWork = 2.5e10;
/// At the best prices two plans tie. If they differ throughout, the unfolded bound creeps; at dearer ones it does not.
constexpr double kPastTheTie = 1.15;
constexpr double kCreeping = 0.9;
constexpr double kWorthAnotherProof = 1.02;
/// Pricing stops at this share of the time limit, so that some is left for a plan and its bound.
constexpr double kPricingShare = 0.7;
constexpr int kSweepsPerDecoding = 8;
constexpr int kPolishes = 4;
/// Sweeps stop once they have so often closed less than this share of the gap between two decodings.
constexpr int kMaxStalls = 3;
constexpr double kStalled = 0.01;

constexpr int kMaxPricings = 60;
constexpr double kPricingGap = 0.002;
/// While nothing fits, the most that memory may cost grows by this factor, so often.
constexpr double kPriceGrowth = 4;
constexpr int kMaxPriceGrowths = 10;
/// New prices keep this share of the best so far, which stops them from swinging.
constexpr double kInertia = 0.3;
/// This share of the prices is spread over all steps, so that no memory is wasted where it has no price yet.
constexpr double kSpreadShare = 0.02;
constexpr size_t kBlended = 6;
/// At the full prices both plans cost the same, so a cut may give up a few layers' saving to avoid a dear seam.
constexpr double kSplicingDiscounts[] = {1, 0.5};
constexpr size_t kMaxBranchedNodes = 120;

double sum_of(const std::vector<double>& values) { return std::accumulate(values.begin(), values.end(), 0.0); }

double dot(const std::vector<double>& a, const std::vector<double>& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

std::vector<double> spread_a_little(std::vector<double> prices) {
  const double each = kSpreadShare * sum_of(prices) / static_cast<double>(prices.size());
  for (double& price : prices) price += each;
  return prices;
}

}  // namespace

Search::Search(Model& model, const Choices& choices, const Deadline& deadline)
    : model_(model),
      mesh_(choices.mesh),
      deadline_(deadline),
      tolerance_(choices.line_price / 8),
      folding_(fold(model, choices)),
      folded_solver_(folding_.network, tolerance_),
      prices_(static_cast<size_t>(model.steps)),
      best_prices_(prices_) {
  set_prices(best_prices_);
  if (folded_solver_.sweep() == kImpossible) {
    // Layers that look alike may be pinned to different placements.
    folding_ = unfolded(model);
    folded_solver_ = Solver(folding_.network, tolerance_);
  }
  double prices = 0;
  double bytes = 1;
  for (const Network::Edge& edge : model.network.edges) {
    const Layouts& layouts = *model.network.column(edge.to).layouts;
    slack_ += edge.is_rigid ? 0 : layouts.most_for_ties;
    // The first layout is the replicated one.
    prices += *std::max_element(layouts.to.begin(), layouts.to.begin() + std::ssize(layouts.placements));
    bytes += layouts.bytes[0];
  }
  first_price_ = std::max(prices, choices.line_price) / bytes / 64;
}

void Search::set_prices(const std::vector<double>& prices) {
  // Messages for much higher prices take longer to unlearn than to learn anew.
  if (sum_of(prices) * kPriceGrowth * 2 < sum_of(prices_)) folded_solver_.forget_messages();
  prices_ = prices;
  std::vector<double> before(prices.size() + 1);
  std::partial_sum(prices.begin(), prices.end(), before.begin() + 1);
  for (Network* network : {&model_.network, &folding_.network}) {
    const bool is_folded = network == &folding_.network;
    for (Network::Node& node : network->nodes) {
      node.byte_prices.assign(node.table->columns.size(), 0);
      node.scratch_price = 0;
    }
    for (Network::Edge& edge : network->edges) edge.copy_price = 0;
    for (const Charge& charge : model_.charges) {
      const double price = charge.share * (before[charge.last + 1] - before[charge.first]);
      Network::Node& node = network->nodes[is_folded ? folding_.node_of[charge.port.node] : charge.port.node];
      if (charge.kind == Charge::Kind::tensor) node.byte_prices[charge.port.column] += price;
      if (charge.kind == Charge::Kind::scratch) node.scratch_price += price;
      if (charge.kind == Charge::Kind::copy)
        network->edges[is_folded ? folding_.edge_of[charge.edge] : charge.edge].copy_price += price;
    }
  }
  folded_solver_.reprice();
}

double Search::improve(Solver& solver, const Network& network, Labels& labels, Effort effort) {
  double bound = -kImpossible;
  int stalls = 0;
  for (int sweeps = 0; sweeps < effort.sweeps; sweeps += kSweepsPerDecoding) {
    const double before = bound;
    for (int sweep = 0; sweep < kSweepsPerDecoding && (sweep == 0 || !deadline_.has_passed()); ++sweep)
      bound = std::max(bound, solver.sweep());
    if (bound == kImpossible || (sweeps > 0 && bound < effort.early_bound)) break;
    Labels decoded = solver.decode();
    solver.polish(decoded, ++forests_);
    take_cheaper_parts(network, labels, decoded);
    const double gap = network.cost(labels, kPriced) - bound;
    if (gap <= tolerance_ + effort.gap * network.cost(labels, Network::Memory::free) && gap != kImpossible) break;
    if (deadline_.has_passed() || (gap != kImpossible && bound - before < kStalled * gap && ++stalls == kMaxStalls))
      break;
  }
  for (int polish = 0; polish < kPolishes && !deadline_.has_passed(); ++polish) solver.polish(labels, ++forests_);
  return bound;
}

double Search::solve(const std::vector<double>& prices, Effort effort) {
  set_prices(prices);
  const Network& network = folding_.network;
  Labels labels(network.nodes.size());
  for (size_t node = 0; node < model_.usual.size(); ++node) labels[folding_.node_of[node]] = model_.usual[node];
  for (const Labels& known : folded_pool_) take_cheaper_parts(network, labels, known);
  const double bound = improve(folded_solver_, network, labels, effort);
  if (network.cost(labels, kPriced) != kImpossible &&
      std::find(folded_pool_.begin(), folded_pool_.end(), labels) == folded_pool_.end()) {
    pool_.emplace_back(model_, folding_.unfolded(labels));
    folded_pool_.push_back(std::move(labels));
  }
  return bound;
}

std::optional<Candidate> Search::cheapest() {
  const double bound = solve(std::vector<double>(prices_.size()), kThorough);
  if (!is_folded()) bound_ = bound;
  if (Candidate found(model_, best_known()); found.cost != kImpossible) pool_.push_back(std::move(found));
  if (pool_.empty()) return std::nullopt;
  return pool_.back();
}

Labels Search::best_known() const {
  Labels labels = model_.usual;
  for (const Candidate& known : pool_) take_cheaper_parts(model_.network, labels, known.labels);
  return labels;
}

double Search::worth(const std::vector<double>& prices, const std::vector<double>& limits) const {
  double least = kImpossible;
  for (const Candidate& known : pool_) least = std::min(least, known.cost + dot(prices, known.memory));
  return least - dot(prices, limits);
}

std::optional<Candidate> Search::prove(double limit) {
  if (limit == kImpossible || !is_folded()) return prove_at(best_prices_, limit, -kImpossible);
  std::vector<double> dearer = best_prices_;
  for (double& price : dearer) price *= kPastTheTie;
  const double promised = worth(dearer, std::vector(dearer.size(), limit));
  std::optional<Candidate> better = prove_at(best_prices_, limit, promised * kCreeping);
  if (promised > bound_ * kWorthAnotherProof && !deadline_.has_passed()) prove_at(dearer, limit, -kImpossible);
  return better;
}

std::optional<Candidate> Search::prove_within(double limit, const Candidate& best) {
  const std::vector<double> limits(prices_.size(), limit);
  const double promised = worth(best_prices_, limits);
  SeamBound seam;
  if (is_folded() && best.cost > promised * (1 + kPricingGap)) {
    solve(best_prices_, kThorough);
    const Candidate* fitting = nearest(limits, true);
    const Candidate* cheaper = nearest(limits, false);
    if (fitting != nullptr && cheaper != nullptr) {
      seam = bound_with_seam(
          {model_, mesh_, folding_, folded_solver_, *fitting, *cheaper, limit, limit * sum_of(prices_), best.cost},
          deadline_);
    }
  }
  bound_ = std::max(bound_, seam.bound);
  // The unfolded network is slow, and where a seam was found it only creeps.
  if (seam.bound <= promised * kCreeping) prove(limit);
  std::optional<Candidate> better;
  for (const Candidate& found : seam.plans) {
    Candidate blended = blend(model_, found, best, limits);
    if (blended.beats(better.value_or(best), limits)) better = std::move(blended);
  }
  return better;
}

std::optional<Candidate> Search::prove_at(const std::vector<double>& prices, double limit, double early_bound) {
  const double limit_price = limit == kImpossible ? 0 : limit * sum_of(prices);
  double bound = solve(prices, kThorough);
  std::optional<Candidate> better;
  if (is_folded()) {
    Labels labels = best_known();
    const double known = model_.network.cost(labels, kPriced);
    if (known <= slack_ || deadline_.has_passed()) return std::nullopt;
    Solver solver(model_.network, tolerance_);
    solver.unfold(folded_solver_, folding_.edge_of);
    const auto sweeps = static_cast<int>(std::min<double>(kUnfolded.sweeps, kUnfoldedWork / solver.sweep_work()));
    bound = improve(solver, model_.network, labels,
                    {std::max(sweeps, kSweepsPerDecoding), kUnfolded.gap, early_bound + limit_price});
    if (model_.network.cost(labels, kPriced) < known - slack_) better = pool_.emplace_back(model_, std::move(labels));
  }
  bound_ = std::max(bound_, bound - limit_price);
  return better;
}

void Search::adjust_prices(const std::vector<double>& limits, int growths) {
  const double most = first_price_ * std::pow(kPriceGrowth, growths);
  double cap = std::clamp(sum_of(best_prices_) * 2, first_price_, most);
  std::vector<Offer> offers;
  for (int round = 0; round < kMaxPricings && !deadline_.has_passed(kPricingShare); ++round) {
    while (offers.size() < pool_.size()) {
      Offer& offer = offers.emplace_back(Offer{pool_[offers.size()].cost, pool_[offers.size()].memory});
      for (size_t step = 0; step < limits.size(); ++step) offer.excess[step] -= limits[step];
    }
    MemoryPrices found = price_memory(offers, cap);
    const bool grows = found.is_capped && cap < most;
    if (!grows && found.blend_cost - worth(best_prices_, limits) <= kPricingGap * found.blend_cost) break;
    const double inertia =
        found.is_capped && sum_of(best_prices_) > 0 ? kInertia * cap / sum_of(best_prices_) : kInertia;
    std::vector<double>& prices = found.by_step;
    for (size_t step = 0; step < prices.size(); ++step)
      prices[step] = (1 - kInertia) * prices[step] + inertia * best_prices_[step];
    solve(spread_a_little(prices), kQuick);
    if (worth(prices, limits) > worth(best_prices_, limits)) best_prices_ = prices;
    if (grows) cap = std::min(cap * kPriceGrowth, most);
  }
}

const Candidate* Search::nearest(const std::vector<double>& limits, bool fits) const {
  const auto priced = [&](const Candidate& plan) { return plan.cost + dot(best_prices_, plan.memory); };
  const Candidate* found = nullptr;
  for (const Candidate& known : pool_) {
    if ((known.excess(limits) == 0) == fits && (found == nullptr || priced(known) < priced(*found))) found = &known;
  }
  return found;
}

Candidate Search::best_blend(const std::vector<double>& limits) {
  std::vector<std::pair<double, const Candidate*>> ranked;
  const Candidate* safest = &pool_.front();
  for (const Candidate& known : pool_) {
    ranked.emplace_back(known.cost + dot(best_prices_, known.memory), &known);
    if (known.beats(*safest, limits)) safest = &known;
  }
  std::sort(ranked.begin(), ranked.end());
  std::vector<const Candidate*> parents = {safest};
  for (const auto& [price, known] : ranked) {
    if (known != safest && parents.size() < kBlended) parents.push_back(known);
  }
  Candidate best = *safest;
  for (const Candidate* start : parents) {
    Candidate blended = *start;
    for (size_t other = 1; other <= parents.size() && !deadline_.has_passed(); ++other) {
      blended = blend(model_, blended, *parents[other % parents.size()], limits);
    }
    if (blended.beats(best, limits)) best = std::move(blended);
  }
  // What the prices promise is a mixture of a plan that fits and a cheaper one that does not.
  const Candidate* fitting = nearest(limits, true);
  const Candidate* cheaper = nearest(limits, false);
  const double promised = ranked.front().first - dot(best_prices_, limits);
  if (fitting == nullptr || cheaper == nullptr) return best;
  for (const double discount : kSplicingDiscounts) {
    if (cheaper->cost >= best.cost || best.cost <= promised * (1 + 2 * kPricingGap)) break;
    std::vector<double> prices = best_prices_;
    for (double& price : prices) price *= discount;
    set_prices(prices);
    Candidate spliced = splice(model_, *fitting, *cheaper, limits, deadline_);
    for (const Candidate* other : parents) spliced = blend(model_, spliced, *other, limits);
    if (spliced.beats(best, limits)) best = std::move(spliced);
  }
  return best;
}

Candidate Search::within(const std::vector<double>& limits) {
  adjust_prices(limits, kMaxPriceGrowths);
  Candidate best = best_blend(limits);
  // A blend of whole plans may fit where no blend of their parts does. Then the fullest step gets dearer.
  std::vector<double> prices = best_prices_;
  for (int round = 0; round < kMaxPriceGrowths && best.excess(limits) > 0 && !deadline_.has_passed(); ++round) {
    size_t fullest = 0;
    for (size_t step = 0; step < limits.size(); ++step) {
      if (best.memory[step] - limits[step] > best.memory[fullest] - limits[fullest]) fullest = step;
    }
    prices[fullest] += std::max(sum_of(prices), first_price_) / 2;
    solve(spread_a_little(prices), kQuick);
    Candidate repaired = blend(model_, best, pool_.back(), limits);
    best = pool_.back().beats(repaired, limits) ? pool_.back() : std::move(repaired);
    if (best.excess(limits) == 0) {
      pool_.push_back(best);
      best = best_blend(limits);
    }
  }
  return best;
}

std::vector<Candidate> Search::trade_offs(bool to_the_smallest) {
  adjust_prices(std::vector<double>(prices_.size()), to_the_smallest ? kMaxPriceGrowths : kMaxPriceGrowths / 2);
  std::vector<Candidate> front = pool_;
  std::sort(front.begin(), front.end(),
            [](const Candidate& a, const Candidate& b) { return std::tie(a.cost, a.peak) < std::tie(b.cost, b.peak); });
  double smallest = kImpossible;
  std::erase_if(front, [&](const Candidate& plan) {
    return plan.peak >= std::exchange(smallest, std::min(smallest, plan.peak));
  });
  return front;
}

bool Search::try_all(double limit, double best, FunctionRef<double(const Labels&)> offer) {
  if (model_.network.nodes.size() > kMaxBranchedNodes) return false;
  if (limit == kImpossible) best_prices_.assign(prices_.size(), 0);
  set_prices(best_prices_);
  const double limit_price = limit == kImpossible ? 0 : limit * sum_of(prices_);
  return search_all({model_, limit_price, limit, slack_, best, offer}, Solver(model_.network, tolerance_), deadline_);
}

double Search::lower_bound() const { return bound_ == kImpossible ? 0 : std::max(bound_ - 2 * slack_, 0.0); }

}  // namespace shardsim::planning
