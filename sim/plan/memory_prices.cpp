#include "sim/plan/memory_prices.hpp"

#include <algorithm>
#include <cmath>

namespace shardsim::planning {
namespace {

constexpr double kNoise = 1e-11;
constexpr size_t kMaxPricedSteps = 24;
constexpr int kMaxPivots = 10'000;

/// Maximises the first unknown, with all unknowns at least 0, by the simplex method under Bland's rule.
/// A row holds the factors of one inequality and then its limit, which is not negative.
class Tableau {
 public:
  explicit Tableau(std::vector<std::vector<double>> rows) : rows_(std::move(rows)), unknowns_(rows_[0].size() - 1) {
    for (size_t row = 0; row < rows_.size(); ++row) {
      rows_[row].insert(rows_[row].end() - 1, rows_.size(), 0.0);
      rows_[row][unknowns_ + row] = 1;
      basis_.push_back(unknowns_ + row);
    }
    goal_.assign(rows_[0].size(), 0);
    goal_[0] = -1;
    for (int pivots = 0; pivots < kMaxPivots && pivot();) ++pivots;
  }

  double unknown(size_t index) const {
    const auto row = std::find(basis_.begin(), basis_.end(), index);
    return row == basis_.end() ? 0 : std::max(rows_[static_cast<size_t>(row - basis_.begin())].back(), 0.0);
  }
  /// What loosening an inequality would gain.
  double worth(size_t row) const { return goal_[unknowns_ + row]; }

 private:
  bool pivot() {
    const auto gain = std::find_if(goal_.begin(), goal_.end() - 1, [](double value) { return value < -kNoise; });
    if (gain == goal_.end() - 1) return false;
    const auto column = static_cast<size_t>(gain - goal_.begin());
    const auto order = [&](size_t row) { return std::pair(rows_[row].back() / rows_[row][column], basis_[row]); };
    size_t tightest = rows_.size();
    for (size_t row = 0; row < rows_.size(); ++row) {
      if (rows_[row][column] > kNoise && (tightest == rows_.size() || order(row) < order(tightest))) tightest = row;
    }
    if (tightest == rows_.size()) return false;
    std::vector<double>& leaving = rows_[tightest];
    const double divisor = leaving[column];
    for (double& value : leaving) value /= divisor;
    const auto eliminate = [&](std::vector<double>& row) {
      const double factor = &row == &leaving ? 0 : row[column];
      for (size_t index = 0; index < row.size(); ++index) row[index] -= factor * leaving[index];
    };
    for (std::vector<double>& row : rows_) eliminate(row);
    eliminate(goal_);
    basis_[tightest] = column;
    return true;
  }

  std::vector<std::vector<double>> rows_;
  size_t unknowns_;
  std::vector<double> goal_;
  std::vector<size_t> basis_;
};

}  // namespace

MemoryPrices price_memory(const std::vector<Offer>& offers, double cap) {
  const size_t steps = offers.front().excess.size();
  double most_bytes = 1;
  double most_cost = 0;
  for (const Offer& offer : offers) {
    most_cost = std::max(most_cost, offer.cost);
    for (const double bytes : offer.excess) most_bytes = std::max(most_bytes, std::abs(bytes));
  }
  if (most_cost == 0) most_cost = cap * most_bytes;
  const double unit_price = most_cost / most_bytes;

  // Few steps are ever the fullest, so they are priced only once a blend overflows there.
  std::vector<size_t> priced;
  while (true) {
    std::vector<std::vector<double>> rows;
    for (const Offer& offer : offers) {
      std::vector<double>& row = rows.emplace_back(1, 1.0);
      for (const size_t step : priced) row.push_back(-offer.excess[step] / most_bytes);
      row.push_back(offer.cost / most_cost);
    }
    std::vector<double>& capping = rows.emplace_back(priced.size() + 2, 1.0);
    capping.front() = 0;
    capping.back() = cap / unit_price;
    const Tableau solved(std::move(rows));

    std::vector<double> blend(steps);
    for (size_t index = 0; index < offers.size(); ++index) {
      const double share = solved.worth(index);
      for (size_t step = 0; step < steps && share > 0; ++step) blend[step] += share * offers[index].excess[step];
    }
    const auto fullest = static_cast<size_t>(std::max_element(blend.begin(), blend.end()) - blend.begin());
    const double overflow = solved.worth(offers.size());
    if (blend[fullest] / most_bytes > overflow + kNoise && priced.size() < kMaxPricedSteps &&
        std::find(priced.begin(), priced.end(), fullest) == priced.end()) {
      priced.push_back(fullest);
      continue;
    }
    MemoryPrices prices{std::vector<double>(steps), solved.unknown(0) * most_cost, overflow > kNoise};
    for (size_t index = 0; index < priced.size(); ++index)
      prices.by_step[priced[index]] = solved.unknown(index + 1) * unit_price;
    return prices;
  }
}

}  // namespace shardsim::planning
