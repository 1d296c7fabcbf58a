// Messages take far too long to cross many layers that tie. So each case is solved with four layers only, and cut at
// the joints where the others belong. Each of those then adds at least what one layer costs between two such cuts.

#include "sim/plan/seam_bound.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "sim/plan/layers.hpp"
#include "sim/plan/probe.hpp"
#include "tensor/parallel.hpp"

namespace shardsim::planning {
namespace {

/// The first and the last are of any kind, which keeps the cuts away from where a case forces a layout.
constexpr int kKeptLayers = 4;
constexpr int kMiddleJoint = 2;

constexpr int kMaxSweeps = 192;
constexpr int kLayerSweeps = 64;
constexpr int kSweepsAfterCutting = 16;
constexpr int kSweepsPerLook = 16;
constexpr uint64_t kPolishes = 6;
/// The sweeps of one case take about this many additions at most.
constexpr double kWork = 1.2e10;
/// Sweeps stop once they have so often added less than this share of the best plan's cost between two looks.
constexpr int kMaxStalls = 2;
constexpr double kStalled = 3e-4;

/// As shares of the best plan's cost: a bound that is near enough, what the prices for narrow layers promise beyond
/// the bound that is sought, and what those for wide layers promise.
constexpr double kNearEnough = 0.995;
constexpr double kNarrowMargin = 0.002;
constexpr double kWidePromise = 1.03;
/// A second try for narrow layers aims at this share of what the first missed.
constexpr double kSecondPromise = 0.75;

enum class Kind : uint8_t { narrow, wide };

/// The plans in which two neighbouring layers are of these kinds. If the kinds are equal, so are all layers but the
/// first and the last.
struct Case {
  std::array<Kind, 2> kinds;
  /// Of the prices of memory.
  double scale = 1;

  bool is_pure() const { return kinds[0] == kinds[1]; }
};

/// A cost that grows with the scale of the prices.
struct Line {
  double start = 0;
  double slope = 0;

  double at(double scale) const { return start + slope * scale; }
  double scale_for(double cost) const { return (cost - start) / slope; }
};

/// A joint, with what its edges hand to their ends, and the least that a layer costs between two such cuts.
struct Cut {
  int joint = 0;
  std::vector<Solver::Shares> shares = {};
  double layer = -kImpossible;
};

class CaseProver {
 public:
  CaseProver(const Tie& tie, const Probe& probe, const Layers& layers, const Case& which, const Deadline& deadline)
      : tie_(tie),
        probe_(probe),
        layers_(layers),
        case_(which),
        deadline_(deadline),
        short_(layers.shortened(kKeptLayers, which.scale)),
        single_(layers.single(which.scale)),
        solver_(short_.network, tie.folded_solver.tolerance()) {}

  /// It may stop short once it has proven `enough`, given that the layers left out cost `likely` each.
  double prove(double enough, double likely) {
    std::vector<int> folded_edges;
    for (const int edge : short_.edge_of) folded_edges.push_back(tie_.folding.edge_of[edge]);
    solver_.unfold(tie_.folded_solver, folded_edges);
    impose_case(solver_);
    const double affordable = std::min<double>(kMaxSweeps, kWork / solver_.sweep_work());
    // What four layers cannot do, more of them might.
    if (settle(solver_, static_cast<int>(affordable), enough - total(0, likely), kStalled * tie_.best) == kImpossible)
      return 0;

    // Where two layers differ, the others may lie on either side of them.
    const std::vector<Cut> cuts =
        case_.is_pure() ? std::vector{cut_at(kMiddleJoint)} : std::vector{better_cut(0, 1), better_cut(3, 4)};
    return total(bound_after(cuts), std::min(cuts.front().layer, cuts.back().layer));
  }

  /// The plan that `prove` ended on, with as many wide layers as fit.
  std::optional<Candidate> plan() const {
    Labels labels = solver_.decode();
    for (uint64_t seed = 0; seed < kPolishes; ++seed) solver_.polish(labels, seed);
    const int spare = layers_.count() - kKeptLayers;
    std::optional<Candidate> fitting;
    for (int fits = -1, overflows = spare + 1; overflows - fits > 1;) {
      const int wide = (fits + overflows) / 2;
      Candidate tried(tie_.model,
                      layers_.stretched(short_, labels, case_.kinds[0] == Kind::wide ? wide : spare - wide));
      (tried.peak <= tie_.limit ? fits : overflows) = wide;
      if (fits == wide) fitting = std::move(tried);
    }
    return fitting;
  }

 private:
  double total(double short_bound, double layer_bound) const {
    return short_bound + (layers_.count() - kKeptLayers) * layer_bound - case_.scale * tie_.limit_price;
  }

  void impose(Solver& solver, int centre, Kind kind) const {
    std::vector<double> costs;
    for (const bool is_wide : probe_.is_wide) costs.push_back(is_wide == (kind == Kind::wide) ? 0 : kImpossible);
    solver.charge({centre, probe_.column}, costs);
  }

  void impose_case(Solver& solver) const {
    impose(solver, short_.centres[1], case_.kinds[0]);
    impose(solver, short_.centres[2], case_.kinds[1]);
  }

  double settle(Solver& solver, int sweeps, double enough = kImpossible, double least_gain = 0) const {
    double bound = solver.sweep();
    double looked_at = bound;
    int stalls = 0;
    for (int sweep = 1; sweep < sweeps && bound < enough && !deadline_.has_passed(); ++sweep) {
      bound = std::max(bound, solver.sweep());
      if (sweep % kSweepsPerLook == 0 && bound <= std::exchange(looked_at, bound) + least_gain &&
          ++stalls == kMaxStalls)
        break;
    }
    return bound;
  }

  Cut cut_at(int joint) const {
    Cut cut{joint};
    Solver alone(single_.network, solver_.tolerance());
    alone.unfold(solver_, short_.inner_edges[joint <= kMiddleJoint ? joint / 2 : kKeptLayers - 1]);
    if (case_.is_pure()) impose(alone, single_.centres[0], case_.kinds[0]);
    for (const int edge : short_.joints[joint]) {
      const auto [source, target] = layers_.ends_of(cut.shares.size());
      const Solver::Shares& shares = cut.shares.emplace_back(solver_.shares(edge));
      alone.charge(source, shares[0]);
      alone.charge(target, shares[1]);
    }
    cut.layer = settle(alone, kLayerSweeps);
    return cut;
  }

  Cut better_cut(int joint, int other) const {
    return std::max(cut_at(joint), cut_at(other), [](const Cut& a, const Cut& b) { return a.layer < b.layer; });
  }

  double bound_after(const std::vector<Cut>& cuts) const {
    std::vector<bool> is_cut(short_.network.edges.size());
    for (const Cut& cut : cuts) {
      for (const int edge : short_.joints[cut.joint]) is_cut[edge] = true;
    }
    Network pieces{short_.network.nodes, {}};
    std::vector<int> kept;
    for (int edge = 0; edge < std::ssize(is_cut); ++edge) {
      if (is_cut[edge]) continue;
      kept.push_back(edge);
      pieces.edges.push_back(short_.network.edges[edge]);
    }
    Solver solver(pieces, solver_.tolerance());
    solver.unfold(solver_, kept);
    impose_case(solver);
    for (const Cut& cut : cuts) {
      for (size_t position = 0; position < cut.shares.size(); ++position) {
        const Network::Edge& edge = short_.network.edges[short_.joints[cut.joint][position]];
        solver.charge(edge.from, cut.shares[position][0]);
        solver.charge(edge.to, cut.shares[position][1]);
      }
    }
    return settle(solver, kSweepsAfterCutting);
  }

  const Tie& tie_;
  const Probe& probe_;
  const Layers& layers_;
  Case case_;
  const Deadline& deadline_;
  Layers::Excerpt short_;
  Layers::Excerpt single_;
  Solver solver_;
};

}  // namespace

SeamBound bound_with_seam(const Tie& tie, const Deadline& deadline) {
  constexpr Network::Memory kPriced = Network::Memory::priced;
  const std::optional<Probe> probe =
      find_probe(tie.model, tie.folding, tie.mesh, tie.cheaper.labels, tie.fitting.labels);
  if (!probe) return {};
  const Layers layers(tie.model.network, probe->nodes);
  if (layers.count() <= kKeptLayers) return {};

  // By kind.
  std::array<Line, 2> plan;
  std::array<Line, 2> layer;
  for (const size_t kind : {0, 1}) {
    const Candidate& parent = kind == 0 ? tie.fitting : tie.cheaper;
    plan[kind] = {parent.cost, tie.model.network.cost(parent.labels, kPriced) - parent.cost - tie.limit_price};
    const double cost = layers.cost_of_one(parent.labels, Network::Memory::free);
    layer[kind] = {cost, layers.cost_of_one(parent.labels, kPriced) - cost};
  }
  if (layer[0].start <= layer[1].start || layer[0].slope >= layer[1].slope) return {};
  if (plan[0].slope >= 0 || plan[1].slope <= 0) return {};

  // Only where both kinds of layer cost the same does it not matter how many there are of each.
  const double even = (layer[0].start - layer[1].start) / (layer[1].slope - layer[0].slope);
  const double enough = kNearEnough * tie.best;
  std::array<double, 2> bounds = {};
  std::array<std::optional<Candidate>, 2> plans;
  parallel_for(2, [&](int64_t first) {
    const Case mixed{{static_cast<Kind>(first), static_cast<Kind>(1 - first)}, even};
    CaseProver prover(tie, *probe, layers, mixed, deadline);
    bounds[first] = prover.prove(enough, layer[0].at(even));
    plans[first] = prover.plan();
  });
  const double mixed = std::min({bounds[0], bounds[1], enough});

  const auto prove_pure = [&](Kind kind, double promise) {
    const auto index = static_cast<size_t>(kind);
    const double wanted = plan[index].scale_for(promise);
    const double scale = kind == Kind::narrow ? std::clamp(wanted, 0.0, even) : std::max(wanted, even);
    return CaseProver(tie, *probe, layers, {{kind, kind}, scale}, deadline).prove(mixed, layer[index].at(scale));
  };
  // The narrow plan leaves room, so cheaper memory proves more of it; but the cheaper, the more plans undercut it.
  const double margin = kNarrowMargin * tie.best;
  parallel_for(2, [&](int64_t kind) {
    bounds[kind] = prove_pure(static_cast<Kind>(kind), kind == 0 ? mixed + margin : kWidePromise * tie.best);
  });
  if (bounds[0] < mixed - margin && !deadline.has_passed())
    bounds[0] = std::max(bounds[0], prove_pure(Kind::narrow, std::lerp(bounds[0], mixed, kSecondPromise)));
  SeamBound proven{std::min({mixed, bounds[0], bounds[1]})};
  for (std::optional<Candidate>& found : plans) {
    if (found) proven.plans.push_back(std::move(*found));
  }
  return proven;
}

}  // namespace shardsim::planning
