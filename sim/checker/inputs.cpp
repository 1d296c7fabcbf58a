#include "sim/checker/inputs.hpp"

#include <algorithm>
#include <cmath>

#include "sim/runtime/split.hpp"

namespace shardsim {
namespace {

enum class Flavour : uint8_t {
  fractions,
  ties,
  mostly_zero,
  never_zero,
  positive,
  negative,
  below_one,
  from_one,
  large,
  fine,
  constant,
  thresholds,
  extremes,
};

Flavour draw_flavour(Random& random) {
  if (random.chance(0.15)) return Flavour::fractions;
  return static_cast<Flavour>(random.integer(0, static_cast<int>(Flavour::extremes)));
}

double held_as(double value, DType dtype) {
  if (dtype == DType::float32) return static_cast<float>(value);
  return dtype == DType::float64 ? value : Scalar(value).cast(dtype).to_double();
}

/// A stream of numbers of one flavour that a dtype holds exactly.
class Numbers {
 public:
  Numbers(Flavour flavour, DType dtype, const Bounds& bounds, const std::vector<double>& thresholds, uint64_t key)
      : flavour_(flavour), dtype_(dtype), bounds_(bounds), thresholds_(thresholds), random_(key) {
    constant_ = static_cast<double>(random_.integer(-2, 2));
    rarity_ = random_.chance() ? 0.2 : 0.02;
  }

  double next() {
    double value = raw();
    if (dtype_ == DType::boolean) return value > 0 ? 1 : 0;
    if (!is_floating(dtype_)) value = std::copysign(std::ceil(std::abs(value)), value);
    if (bounds_.low == 0) value = std::abs(value);
    return held_as(std::clamp(value, bounds_.low, bounds_.high), dtype_) + 0.0;
  }

 private:
  double steps(int low, int high, double step) { return static_cast<double>(random_.integer(low, high)) * step; }
  double sign() { return random_.chance() ? 1 : -1; }

  double raw() {
    switch (flavour_) {
      case Flavour::ties:
        return steps(-2, 2, 1);
      case Flavour::mostly_zero:
        return random_.chance(rarity_) ? steps(-6, 6, 0.5) : 0;
      case Flavour::never_zero:
        return sign() * steps(1, 16, 0.25);
      case Flavour::positive:
        return steps(1, 32, 0.125);
      case Flavour::negative:
        return -steps(1, 32, 0.125);
      case Flavour::below_one:
        return steps(constant_ < 0 ? -15 : 1, 15, 0.0625);
      case Flavour::from_one:
        return steps(4, 20, 0.25);
      case Flavour::large:
        return steps(-48, 48, is_floating(dtype_) && !is_half(dtype_) ? 0.75 : 0.25);
      case Flavour::fine:
        return steps(-4096, 4096, 0x1p-11);
      case Flavour::constant:
        return random_.chance(rarity_ / 2) ? steps(-2, 2, 1) : constant_;
      case Flavour::thresholds:
        return random_.pick(thresholds_) + steps(-2, 2, constant_ < 0 ? 1 : 0.125);
      case Flavour::extremes:
        if (!is_integer(dtype_) || dtype_ == DType::int64 || bounds_.narrowed || random_.chance(0.3)) break;
        return random_.chance() ? bounds_.high - steps(0, 3, 1) : bounds_.low + steps(0, 3, 1);
      case Flavour::fractions:
        break;
    }
    return steps(-32, 32, 0.125);
  }

  Flavour flavour_;
  DType dtype_;
  Bounds bounds_;
  const std::vector<double>& thresholds_;
  Random random_;
  double constant_ = 0;
  double rarity_ = 0;
};

/// The numbers at which the call may change its behaviour: its own arguments, and given tensors' values.
std::vector<double> thresholds_of(const Example& example) {
  constexpr int64_t kValuesTaken = 16;
  constexpr double kLargest = 1e6;
  std::vector<double> found;
  for (const Value& argument : example.call.arguments()) {
    if (argument.is_number()) found.push_back(argument.number().to_double());
  }
  for (const Domain& domain : example.domains) {
    const int64_t count = domain.values.defined() ? std::min(domain.values.numel(), kValuesTaken) : 0;
    for (int64_t i = 0; i < count; ++i) found.push_back(domain.values.at(i).to_double());
  }
  std::erase_if(found, [](double value) { return !(std::abs(value) < kLargest); });
  found.push_back(0);
  return found;
}

Tensor draw_value(const Tensor& meta, const Domain& domain, Numbers numbers, uint64_t key) {
  const Layout whole = layout_of(meta.shape(), Mesh(), replicated(Mesh()), 0);
  if (domain.values.defined() || (domain.range && Random(key).chance(0.4))) {
    return generate_piece(meta, domain, key, whole);
  }
  std::vector<double> values(static_cast<size_t>(meta.numel()));
  for (double& value : values) value = numbers.next();
  if (domain.range) {
    const std::vector<double> inside = generate_piece(meta, domain, key, whole).to_doubles();
    for (size_t i = 0; i < values.size(); ++i) {
      if (values[i] < domain.range->low || values[i] >= domain.range->high) values[i] = inside[i];
    }
  }
  return Tensor::of(meta.shape(), values, meta.dtype());
}

/// Splits one element after another.
class Splitter {
 public:
  Splitter(DType dtype, const Mesh& mesh, const Placements& placements, const Bounds& bounds, uint64_t key)
      : dtype_(dtype), bounds_(bounds), random_(key), numbers_(draw_flavour(random_), dtype, bounds, zero_, ~key) {
    size_t count = 1;
    for (int axis = 0; axis < mesh.ndim(); ++axis) {
      const Placement& placement = placements[static_cast<size_t>(axis)];
      if (!placement.is_partial()) continue;
      count *= static_cast<size_t>(mesh.size(axis));
      pending_ = placement;
      if (placement.reduction == Reduction::avg) divisor_ *= mesh.size(axis);
    }
    terms_.resize(count);
    // A rank that holds every extreme is the case in which wrong rules look most right, but also the only
    // one in which some results differ.
    if (random_.chance(0.15)) fixed_owner_ = random_.integer(0, static_cast<int64_t>(count) - 1);
  }

  size_t count() const { return terms_.size(); }

  const std::vector<double>& split(double value) {
    owner_ = static_cast<size_t>(fixed_owner_ >= 0 ? fixed_owner_ : random_.integer(0, std::ssize(terms_) - 1));
    const Reduction reduction = pending_.reduction;
    const bool is_and = reduction == Reduction::min || reduction == Reduction::product;
    if (dtype_ == DType::boolean || reduction == Reduction::max || reduction == Reduction::min) {
      split_extreme(value, is_and ? 1 : -1);
    } else if (reduction == Reduction::product) {
      split_product(value);
    } else if (reduction == Reduction::norm) {
      split_norm(value);
    } else {
      split_sum(value * divisor_);
    }
    return terms_;
  }

 private:
  bool fits(double term) const { return bounds_.contain(term) && held_as(term, dtype_) == term; }

  void split_extreme(double value, double direction) {
    for (double& term : terms_) {
      term = value + direction * std::abs(numbers_.next() - (random_.chance() ? value : 0));
      term = held_as(std::clamp(term, bounds_.low, bounds_.high), dtype_);
    }
    terms_[owner_] = value;
  }

  void split_sum(double total) {
    double rest = total;
    for (size_t i = 0; i < terms_.size(); ++i) {
      if (i != owner_) rest -= terms_[i] = numbers_.next();
    }
    terms_[owner_] = rest;
    const bool wraps = is_integer(dtype_) && !bounds_.narrowed;
    if (wraps || (fits(rest) && dtype_ != DType::float64) || (fits(rest) && sums_to(total))) return;

    // Multiples of the value itself cause no rounding.
    const double share = total / divisor_;
    const size_t other = (owner_ + 1) % terms_.size();
    for (const double moved : {share, is_floating(dtype_) ? -share / 2 : -std::trunc(share / 2), 0.0}) {
      std::fill(terms_.begin(), terms_.end(), 0);
      for (size_t i = 0; i < static_cast<size_t>(divisor_); ++i) terms_[(owner_ + i) % terms_.size()] = share;
      terms_[owner_] += moved;
      terms_[other] -= moved;
      if (fits(terms_[owner_]) && fits(terms_[other])) return;
    }
  }

  bool sums_to(double total) const {
    double sum = 0;
    for (const double term : terms_) sum += term;
    return sum == total;
  }

  void split_product(double value) {
    constexpr double kFactors[] = {1, -1, 2, -2, 0.5, -0.5};
    double rest = value;
    for (size_t i = 0; i < terms_.size(); ++i) {
      const double factor = kFactors[random_.integer(0, std::ssize(kFactors) - 1)];
      terms_[i] = i != owner_ && fits(factor) && fits(rest / factor) ? factor : 1;
      rest /= terms_[i];
    }
    terms_[owner_] = rest;
  }

  void split_norm(double value) {
    const double order = pending_.order;
    double total = 0;
    for (double& term : terms_) total += term = static_cast<double>(random_.integer(1, 8));
    for (double& term : terms_) {
      if (std::isinf(order)) {
        term = value * (order > 0 ? term / 8 : 1 + term / 8);
      } else {
        term = order == 0 ? 0 : value * std::pow(term / total, 1 / order);
      }
    }
    if (std::isinf(order) || order == 0) terms_[owner_] = value;
  }

  const std::vector<double> zero_ = {0};
  DType dtype_;
  Bounds bounds_;
  Random random_;
  Numbers numbers_;
  Placement pending_;
  double divisor_ = 1;
  int64_t fixed_owner_ = -1;
  size_t owner_ = 0;
  std::vector<double> terms_;
};

}  // namespace

Bounds bounds_of(const Example& example, size_t slot, const Tensors& outputs) {
  const DType dtype = example.call.tensors()[slot].dtype();
  Bounds bounds{lowest_value(dtype), highest_value(dtype)};
  const Domain& domain = example.domains[slot];
  if (domain.range || domain.values.defined()) return bounds;
  for (const Tensor& output : outputs) {
    if (!output.defined() || !is_integer(output.dtype()) || output.dtype() == DType::int64) continue;
    const double low = std::max(bounds.low, lowest_value(output.dtype()));
    const double high = std::min(bounds.high, highest_value(output.dtype()));
    if (low != bounds.low || high != bounds.high) bounds = {low, high, true};
  }
  return bounds;
}

Tensors draw_values(const Example& example, const Tensors& outputs, uint64_t key) {
  Random random(key);
  const Flavour shared = draw_flavour(random);
  const bool all_alike = random.chance(0.6);
  // Equal operands are the ties of binary ops.
  const bool all_equal = all_alike && random.chance(0.1);
  const std::vector<double> thresholds = thresholds_of(example);
  Tensors values;
  for (const Tensor& meta : example.call.tensors()) {
    const size_t slot = values.size();
    Random own(all_equal ? ~key : mix(key, hash_text(example.names[slot])));
    const Flavour flavour = all_alike ? shared : draw_flavour(own);
    const Numbers numbers(flavour, meta.dtype(), bounds_of(example, slot, outputs), thresholds, own.bits());
    values.push_back(draw_value(meta, example.domains[slot], numbers, own.bits()));
  }
  return values;
}

Terms draw_terms(const Tensor& value, const Mesh& mesh, const Placements& placements, const Bounds& bounds,
                 uint64_t key) {
  if (!has_partial(placements)) return {value};
  Splitter splitter(value.dtype(), mesh, placements, bounds, key);
  if (splitter.count() == 1) return {value};
  std::vector<std::vector<double>> columns(splitter.count());
  for (std::vector<double>& column : columns) column.reserve(static_cast<size_t>(value.numel()));
  for (const double element : value.to_doubles()) {
    const std::vector<double>& split = splitter.split(element);
    for (size_t term = 0; term < split.size(); ++term) columns[term].push_back(split[term]);
  }
  Terms terms;
  for (const std::vector<double>& column : columns) terms.push_back(Tensor::of(value.shape(), column, value.dtype()));
  return terms;
}

Tensors deal_pieces(const Terms& terms, const Mesh& mesh, const Placements& placements) {
  const bool sharded = std::any_of(placements.begin(), placements.end(), [](const auto& p) { return p.is_shard(); });
  Tensors pieces;
  for (int rank = 0; rank < mesh.size(); ++rank) {
    int index = 0;
    for (int axis = 0; axis < mesh.ndim(); ++axis) {
      if (placements[static_cast<size_t>(axis)].is_partial()) {
        index = index * mesh.size(axis) + mesh.coordinate(rank, axis);
      }
    }
    const Tensor& term = terms[static_cast<size_t>(index)];
    pieces.push_back(sharded ? take_piece(term, layout_of(term.shape(), mesh, placements, rank)) : term);
  }
  return pieces;
}

bool in_domain(const Tensor& value, const Domain& domain) {
  if (domain.values.defined()) return value.to_doubles() == domain.values.to(value.dtype()).to_doubles();
  if (!domain.range) return true;
  const std::vector<double> elements = value.to_doubles();
  const double low = held_as(domain.range->low, is_floating(value.dtype()) ? value.dtype() : DType::float64);
  return std::all_of(elements.begin(), elements.end(),
                     [&](double element) { return element == low || (element > low && element < domain.range->high); });
}

bool all_finite(const Tensor& tensor) {
  if (!tensor.defined() || !is_floating(tensor.dtype())) return true;
  const Tensor dense = tensor.dense(compute_dtype(tensor.dtype()));
  const auto holds_for = [&](const auto* elements) {
    return std::all_of(elements, elements + dense.numel(), [](auto element) { return std::isfinite(element); });
  };
  return dense.dtype() == DType::float32 ? holds_for(dense.data<float>()) : holds_for(dense.data<double>());
}

}  // namespace shardsim
