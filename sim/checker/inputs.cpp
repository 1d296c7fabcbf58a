#include "sim/checker/inputs.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "sim/checker/numbers.hpp"
#include "sim/runtime/split.hpp"
#include "sim/verify/body.hpp"
#include "tensor/loop.hpp"
#include "tensor/pieces.hpp"

namespace shardsim {
namespace {

/// The largest integers that are drawn. Their terms are still exact in a double.
constexpr double kLargestInteger = 0x1p50;

void add_given_values(const Example& example, std::vector<double>& found) {
  constexpr int64_t kValuesTaken = 16;
  for (const Domain& domain : example.domains) {
    const Tensor values = as_real(domain.values);
    const int64_t count = values.defined() ? std::min(values.numel(), kValuesTaken) : 0;
    for (int64_t i = 0; i < count; ++i) found.push_back(values.at(i).to_double());
  }
}

/// The numbers of ordinary size at which the call may change its behaviour: its arguments, and given tensors' values.
std::vector<double> thresholds_of(const Example& example) {
  constexpr double kLargest = 1e6;
  std::vector<double> found;
  for (const Value& argument : example.call.arguments()) {
    if (argument.is_number()) found.push_back(argument.number().to_double());
  }
  add_given_values(example, found);
  std::erase_if(found, [](double value) { return !(std::abs(value) < kLargest); });
  found.push_back(0);
  return found;
}

/// Every shard of a large tensor holds much the same values, which hides a wrong reduction of the shards' results.
void set_some_apart(std::vector<double>& values, const Numbers& numbers, uint64_t key) {
  constexpr size_t kFewValues = 256;
  Random random(key);
  if (values.size() <= kFewValues || random.chance(0.2)) return;
  if (random.chance(0.4)) std::fill(values.begin(), values.end(), numbers.held(random.chance() ? 0 : values[0]));
  const auto [least, most] = std::minmax_element(values.begin(), values.end());
  const double reach = std::max({std::abs(*least), std::abs(*most), 0.5});
  for (const double apart : {2 * reach, -2 * reach, 0.0}) {
    if (random.chance(0.7))
      values[static_cast<size_t>(random.integer(0, std::ssize(values) - 1))] = numbers.held(apart);
  }
}

Tensor draw_value(const Tensor& meta, const Domain& domain, Numbers numbers, uint64_t key) {
  const auto generated = [&] {
    return generate_piece(meta, domain, key, layout_of(meta.shape(), Mesh(), replicated(Mesh()), 0));
  };
  if (domain.values.defined() || (domain.range && Random(key).chance(0.4))) {
    return generated();
  }
  if (is_complex(meta.dtype())) return as_complex(draw_value(as_real(meta), domain, numbers, key));
  std::vector<double> values(static_cast<size_t>(meta.numel()));
  numbers.fill(values);
  set_some_apart(values, numbers, ~key);
  if (domain.range) {
    const std::vector<double> inside = generated().to_doubles();
    for (size_t i = 0; i < values.size(); ++i) {
      if (values[i] < domain.range->low || values[i] >= domain.range->high) values[i] = inside[i];
    }
  }
  return Tensor::of(meta.shape(), values, meta.dtype());
}

/// Keeps values far from one within what an int64 input or result can hold.
Bounds far_bounds(Bounds bounds, DType dtype, const Tensors& outputs) {
  const auto is_int64 = [](const Tensor& output) { return output.defined() && output.dtype() == DType::int64; };
  if (dtype != DType::int64 && std::none_of(outputs.begin(), outputs.end(), is_int64)) return bounds;
  return {std::max(bounds.low, -kLargestInteger), std::min(bounds.high, kLargestInteger), bounds.narrowed};
}

Tensors draw_all(const Example& example, const Tensors& outputs, const std::vector<double>& thresholds, bool far,
                 uint64_t key) {
  Random random(key);
  const Flavour shared = far ? draw_far_flavour(random) : draw_flavour(random);
  const bool all_alike = random.chance(0.6);
  // Equal operands are the ties of binary ops.
  const bool all_equal = all_alike && random.chance(0.1);
  Tensors values;
  values.reserve(example.call.tensors().size());
  for (const Tensor& meta : example.call.tensors()) {
    const size_t slot = values.size();
    Random own(all_equal ? ~key : mix(key, hash_text(example.names[slot])));
    Flavour flavour = all_alike ? shared : far && own.chance() ? draw_far_flavour(own) : draw_flavour(own);
    // There an integer may be a count of elements to allocate.
    if (far && is_integer(meta.dtype()) && example.call.op().base_or_self().data_dependent_shape)
      flavour = Flavour::ties;
    const Bounds bounds = bounds_of(example, slot, outputs);
    const Numbers numbers(flavour, real_dtype(meta.dtype()), far ? far_bounds(bounds, meta.dtype(), outputs) : bounds,
                          thresholds, own.bits());
    values.push_back(draw_value(meta, example.domains[slot], numbers, own.bits()));
  }
  return values;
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

  /// One term of ordinary size would widen the tolerance of all elements of a tiny tensor, so most such get none.
  void foresee(const std::vector<double>& values) {
    double largest = 0;
    for (const double value : values) largest = std::max(largest, std::abs(value));
    if (largest > 0 && largest < kTiny && random_.chance(0.7)) usual_scale_ = scale_of(largest);
  }

  const std::vector<double>& split(double value) {
    owner_ = static_cast<size_t>(fixed_owner_ >= 0 ? fixed_owner_ : draw_integer(random_, 0, std::ssize(terms_) - 1));
    const Reduction reduction = pending_.reduction;
    const bool is_and = reduction == Reduction::min || reduction == Reduction::product;
    // Terms of ordinary size would vanish beside a large value, and drown a small one.
    const bool in_proportion = value != 0 && std::isfinite(value) &&
                               (std::abs(value) >= 0x1p7 || std::abs(value) < kTiny) &&
                               (is_floating(dtype_) || dtype_ == DType::int64) && random_.chance(0.8);
    scale_ = in_proportion ? scale_of(value) : usual_scale_;
    if (is_bitwise(reduction)) {
      split_bits(static_cast<int64_t>(value));
    } else if (dtype_ == DType::boolean || reduction == Reduction::max || reduction == Reduction::min) {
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
  static constexpr double kTiny = 0x1p-6;

  static double scale_of(double value) { return std::ldexp(1.0, std::ilogb(value) - 1); }

  bool fits(double term) const { return bounds_.contain(term) && held_as(term, dtype_) == term; }

  double next_term() { return scale_ == 1 ? numbers_.next() : numbers_.held(numbers_.next() * scale_); }

  void split_bits(int64_t value) {
    const Reduction reduction = pending_.reduction;
    const int64_t used = dtype_ == DType::boolean ? 1 : -1;
    // What the other terms reduce to.
    int64_t others = reduction == Reduction::band ? used : 0;
    for (size_t i = 0; i < terms_.size(); ++i) {
      if (i == owner_) continue;
      const auto bits = static_cast<int64_t>(next_term());
      const int64_t term = reduction == Reduction::band  ? value | bits
                           : reduction == Reduction::bor ? value & bits
                                                         : bits;
      others = reduction == Reduction::band  ? others & term
               : reduction == Reduction::bor ? others | term
                                             : others ^ term;
      terms_[i] = static_cast<double>(term);
    }
    const int64_t rest = reduction == Reduction::band  ? value | (~others & static_cast<int64_t>(next_term()))
                         : reduction == Reduction::bor ? value & ~others
                                                       : value ^ others;
    terms_[owner_] = static_cast<double>(rest);
  }

  void split_extreme(double value, double direction) {
    for (double& term : terms_) {
      const double distance = next_term();
      // Indexed, since a branch on a random bit is mispredicted half the time.
      const double origins[] = {0, value};
      term = value + direction * std::abs(distance - origins[random_.bits() >> 63]);
      term = held_as(std::clamp(term, bounds_.low, bounds_.high), dtype_);
    }
    terms_[owner_] = value;
  }

  void split_sum(double total) {
    double rest = total;
    // A branch on the owner, which is random, would be mispredicted.
    for (size_t i = 0; i + 1 < terms_.size(); ++i) rest -= terms_[i + (i >= owner_ ? 1 : 0)] = next_term();
    terms_[owner_] = rest;
    const bool wraps = is_integer(dtype_) && !bounds_.narrowed;
    if (wraps || (fits(rest) && dtype_ != DType::float64) || (fits(rest) && sums_to(total))) return;

    // Multiples of the value itself cause no rounding, nor do two terms that cancel in a zero.
    const double share = total / divisor_;
    const size_t other = (owner_ + 1) % terms_.size();
    const double step = share != 0 ? share : numbers_.held(rest);
    for (const double moved : {step, is_floating(dtype_) ? -step / 2 : -std::trunc(step / 2), 0.0}) {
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
      const double factor = kFactors[draw_integer(random_, 0, std::ssize(kFactors) - 1)];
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

  static inline const std::vector<double> zero_ = {0};
  DType dtype_;
  Bounds bounds_;
  Random random_;
  Numbers numbers_;
  Placement pending_;
  double divisor_ = 1;
  double usual_scale_ = 1;
  double scale_ = 1;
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

Constants constants_of(const Registry& registry, const Example& example) {
  constexpr size_t kMostCombined = 8;
  std::vector<double> named = constants_in(registry, example.call);
  add_given_values(example, named);
  Constants constants;
  constants.infinite = std::any_of(named.begin(), named.end(), [](double number) { return std::isinf(number); });
  std::erase_if(named, [](double number) { return !std::isfinite(number) || number == 0; });
  const std::set<double> distinct(named.begin(), named.end());

  // A step may scale or shift a value before a later one compares it.
  std::set<double> combined = {0};
  for (const double a : distinct.size() <= kMostCombined ? distinct : std::set<double>()) {
    for (const double b : distinct) {
      if (a != b) combined.insert({a + b, a - b, a * b, a / b});
    }
  }
  std::copy_if(combined.begin(), combined.end(), std::back_inserter(constants.finite),
               [](double number) { return std::isfinite(number); });
  // Half of the draws are around a number that the call names itself.
  while (!distinct.empty() && constants.finite.size() < 2 * combined.size()) {
    constants.finite.insert(constants.finite.end(), distinct.begin(), distinct.end());
  }
  return constants;
}

Tensors draw_values(const Example& example, const Tensors& outputs, uint64_t key) {
  return draw_all(example, outputs, thresholds_of(example), false, key);
}

Tensors draw_far_values(const Example& example, const Tensors& outputs, const Constants& constants, uint64_t key) {
  return draw_all(example, outputs, constants.finite, true, key);
}

Terms draw_terms(const Tensor& value, const Mesh& mesh, const Placements& placements, const Bounds& bounds,
                 uint64_t key) {
  if (!has_partial(placements)) return {value};
  if (is_complex(value.dtype())) {
    Terms terms = draw_terms(as_real(value), mesh, placements, bounds, key);
    for (Tensor& term : terms) term = as_complex(term);
    return terms;
  }
  Splitter splitter(value.dtype(), mesh, placements, bounds, key);
  if (splitter.count() == 1) return {value};
  const std::vector<double> elements = value.to_doubles();
  splitter.foresee(elements);
  std::vector<double> columns(splitter.count() * elements.size());
  for (size_t i = 0; i < elements.size(); ++i) {
    const std::vector<double>& split = splitter.split(elements[i]);
    for (size_t term = 0; term < split.size(); ++term) columns[term * elements.size() + i] = split[term];
  }
  Terms terms(splitter.count());
  const auto* column = reinterpret_cast<const std::byte*>(columns.data());
  for (Tensor& term : terms) {
    term = Tensor::uninitialised(value.shape(), value.dtype());
    convert_run(term.data(), term.dtype(), item_size(term.dtype()), column, DType::float64, sizeof(double),
                term.numel());
    column += elements.size() * sizeof(double);
  }
  return terms;
}

Tensors deal_pieces(const Terms& terms, const Mesh& mesh, const Placements& placements) {
  Tensors pieces(static_cast<size_t>(mesh.size()));
  for (int rank = 0; rank < mesh.size(); ++rank) {
    int index = 0;
    int first_replica = rank;
    for (int axis = 0; axis < mesh.ndim(); ++axis) {
      const Placement& placement = placements[static_cast<size_t>(axis)];
      if (placement.is_partial()) index = index * mesh.size(axis) + mesh.coordinate(rank, axis);
      if (placement.is_replicate()) first_replica -= mesh.coordinate(rank, axis) * mesh.stride(axis);
    }
    pieces[rank] = first_replica < rank ? pieces[first_replica]
                                        : piece_of(terms[static_cast<size_t>(index)], mesh, placements, rank);
  }
  return pieces;
}

bool in_domain(const Tensor& value, const Domain& domain) {
  if (domain.values.defined()) return same_values(value, domain.values.to(value.dtype()));
  if (!domain.range) return true;
  if (is_complex(value.dtype())) return in_domain(as_real(value), domain);
  const std::vector<double> elements = value.to_doubles();
  const double low = held_as(domain.range->low, is_floating(value.dtype()) ? value.dtype() : DType::float64);
  return std::all_of(elements.begin(), elements.end(),
                     [&](double element) { return element == low || (element > low && element < domain.range->high); });
}

bool same_values(const Tensor& a, const Tensor& b) { return as_real(a).to_doubles() == as_real(b).to_doubles(); }

Tensor element_of(const Tensor& tensor, int64_t position) {
  return tensor.reshape({tensor.numel()}).select(0, position);
}

bool all_finite(const Tensor& tensor) {
  if (tensor.defined() && is_complex(tensor.dtype())) return all_finite(as_real(tensor));
  if (!tensor.defined() || !is_floating(tensor.dtype())) return true;
  const DType wide = compute_dtype(tensor.dtype());
  if (tensor.dtype() != wide || !tensor.is_contiguous()) return all_finite(tensor.dense(wide));
  const auto holds_for = [&](const auto* elements) {
    return std::all_of(elements, elements + tensor.numel(), [](auto element) { return std::isfinite(element); });
  };
  return wide == DType::float32 ? holds_for(tensor.data<float>()) : holds_for(tensor.data<double>());
}

}  // namespace shardsim
