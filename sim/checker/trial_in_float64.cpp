// A trial's second opinion. In float64 the rounding and overflow of narrower dtypes are gone: they neither refute a
// right rule nor hide a wrong one.

#include <algorithm>
#include <cfenv>
#include <cmath>

#include "propagator/evaluate.hpp"
#include "sim/checker/trial.hpp"
#include "sim/verify/body.hpp"
#include "tensor/parallel.hpp"

namespace shardsim {
namespace {

/// Sizes that the ordinary flavours keep within, and a size whose square float64 cannot hold.
constexpr double kOrdinaryReach = 0x1p12;
constexpr double kHuge = 0x1p500;

template <class Test>
bool any_size(const Tensors& tensors, Test test) {
  return std::any_of(tensors.begin(), tensors.end(), [&](const Tensor& tensor) {
    if (!tensor.defined()) return false;
    const std::vector<double> values = as_real(tensor).to_doubles();
    return std::any_of(values.begin(), values.end(), [&](double v) { return std::isfinite(v) && test(std::abs(v)); });
  });
}

/// Narrower integers are left out: that they wrap is a fault of the rule.
bool lie_far_from_one(const Tensors& pieces) {
  const DType dtype = pieces[0].dtype();
  return (dtype == DType::int64 || is_floating(real_dtype(dtype))) &&
         any_size(pieces, [](double size) { return size > kOrdinaryReach || (size > 0 && size < 1 / kOrdinaryReach); });
}

DType widest(DType dtype) {
  return is_complex(dtype) ? DType::complex128 : is_floating(dtype) ? DType::float64 : dtype;
}

}  // namespace

bool Trial::is_far_from_one() const {
  return case_.constants && std::any_of(pieces_.begin(), pieces_.end(), lie_far_from_one);
}

bool Trial::is_all_finite(size_t output) const {
  const Tensors& pieces = results_[output];
  return std::all_of(want_.begin(), want_.end(), all_finite) && std::all_of(pieces.begin(), pieces.end(), all_finite);
}

bool Trial::needs_second_opinion(size_t output) const {
  // Below this size each rank's rounding no longer shrinks with its piece.
  const double least = smallest_normal(want_[output].dtype());
  const auto underflows = [&](double size) { return size > 0 && size < least; };
  return has_body(whole_call_.op()) || !is_all_finite(output) || is_far_from_one() ||
         any_size(results_[output], underflows) || any_size({want_[output]}, underflows);
}

Tensors Trial::watched(FunctionRef<Tensors()> kernel, const Call& call, int rank) {
  if (!wide_case_) return kernel();
  Tensors outputs;
  std::feclearexcept(FE_OVERFLOW | FE_UNDERFLOW);
  // The flags are a thread's own.
  on_this_thread_alone([&] {
    if (!has_body(call.op())) return void(outputs = kernel());
    const Nudge nudge{nudge_size_, mix(nudge_key_, static_cast<uint64_t>(rank))};
    BodyResult body = run_body_in_float64(registry_, call, call.op().decomposition, nudge);
    cast_out_of_range_ = cast_out_of_range_ || body.cast_out_of_range;
    outputs = std::move(body.outputs);
  });
  range_flags_ |= std::fetestexcept(FE_OVERFLOW | FE_UNDERFLOW);
  return outputs;
}

Trial::Trial(const Trial& narrow, std::shared_ptr<Case> wide_case)
    : registry_(narrow.registry_), case_(*wide_case), wide_case_(wide_case) {
  Call& call = wide_case->example.call;
  for (int position = 0; position < std::ssize(call.arguments()); ++position) {
    if (call.value(position).kind() == Value::Kind::dtype)
      call = call.with(position, widest(call.value(position).dtype()));
  }
  Tensors values;
  for (size_t slot = 0; slot < narrow.pieces_.size(); ++slot) {
    const Tensor& meta = call.tensors()[slot];
    const Placements& placements = case_.strategy.inputs[slot];
    const bool may_overflow = meta.dtype() == DType::int64 && lie_far_from_one(narrow.pieces_[slot]) &&
                              std::none_of(placements.begin(), placements.end(), [](const Placement& placement) {
                                return placement.is_partial() && is_bitwise(placement.reduction);
                              });
    const DType dtype = may_overflow ? DType::float64 : widest(meta.dtype());
    Tensors& pieces = pieces_.emplace_back();
    for (const Tensor& piece : narrow.pieces_[slot]) pieces.push_back(piece.to(dtype));
    assembled_.push_back(assemble({Tensor::meta(meta.shape(), dtype), case_.mesh, placements}, pieces));
    values.push_back(assembled_.back().value);
  }
  whole_call_ = call.with_tensors(std::move(values));
  call = whole_call_.as_meta();
  output_placements_ = narrow.output_placements_;
}

bool Trial::run_again() {
  const Tensors before = want_;
  try {
    want_ = watched([&] { return evaluate(registry_, whole_call_); }, whole_call_, -1);
  } catch (const Refusal&) {
    return false;
  }
  const auto same_shape = [](const Tensor& a, const Tensor& b) {
    return a.defined() == b.defined() && (!a.defined() || a.shape() == b.shape());
  };
  return std::equal(want_.begin(), want_.end(), before.begin(), before.end(), same_shape) &&
         !run_ranks(std::vector(output_placements_));
}

const Trial* Trial::in_float64() const {
  if (!second_opinion_) {
    Trial wide(*this, std::make_shared<Case>(case_));
    wide.want_ = want_;
    second_opinion_ = wide.run_again() ? std::make_shared<const Trial>(std::move(wide)) : nullptr;
  }
  return second_opinion_->get();
}

void Trial::excuse_range_errors(std::vector<int64_t>& positions, const Tensor& got) const {
  const bool overflowed = (range_flags_ & FE_OVERFLOW) != 0;
  if (cast_out_of_range_ || (overflowed && is_far_from_one())) return positions.clear();
  const auto has_huge = [](const Tensors& tensors) {
    return any_size(tensors, [](double size) { return size > kHuge; });
  };
  const bool is_given_huge = std::any_of(pieces_.begin(), pieces_.end(), has_huge);
  // A user's kernel may clear the flags, as NumPy does.
  const Op& op = whole_call_.op();
  if (is_given_huge && !op.base_or_self().built_in && !has_body(op)) return positions.clear();
  if (range_flags_ == 0 && !is_given_huge && !has_huge(want_)) return;
  std::erase_if(positions, [&](int64_t position) { return !all_finite(element_of(got, position)); });
}

// A body may cancel its own terms, so that its result is all rounding. Nudging each step's operands shows how much of
// it is. A jump, as of a comparison, does not grow with the nudge and excuses nothing.
void Trial::excuse_cancellation(std::vector<int64_t>& positions, const TensorSpec& spec, size_t output,
                                const Tensor& got) const {
  constexpr double kNudge = 0x1p-33;
  constexpr double kLargerNudge = 0x1p-23;
  constexpr double kLeastGrowth = 8;
  constexpr uint64_t kProbes = 2;
  if (!has_body(whole_call_.op()) || !is_floating(got.dtype())) return;
  const std::vector<double> gotten = got.to_doubles();
  const std::vector<double> wanted = want_[output].to_doubles();
  const auto responses = [&](double size, uint64_t key) {
    std::vector<double> moved(wanted.size());
    Trial nudged = *this;
    nudged.nudge_size_ = size;
    nudged.nudge_key_ = key;
    if (!nudged.run_again()) return moved;
    const Tensors& pieces = nudged.results_[output];
    const auto fits = [](const Tensor& a, const Tensor& b) { return a.shape() == b.shape() && a.dtype() == b.dtype(); };
    if (!std::equal(pieces.begin(), pieces.end(), results_[output].begin(), fits)) return moved;
    const std::vector<double> other_got = assemble(spec, pieces).value.to_doubles();
    const std::vector<double> other_want = nudged.want_[output].to_doubles();
    for (size_t i = 0; i < moved.size(); ++i) {
      moved[i] = std::abs(other_got[i] - gotten[i]) + std::abs(other_want[i] - wanted[i]);
    }
    return moved;
  };
  for (uint64_t probe = 0; probe < kProbes && !positions.empty(); ++probe) {
    const std::vector<double> small = responses(kNudge, probe);
    const auto covered = [&](int64_t at) { return std::abs(gotten[at] - wanted[at]) <= small[at]; };
    if (std::none_of(positions.begin(), positions.end(), covered)) continue;
    const std::vector<double> large = responses(kLargerNudge, probe);
    std::erase_if(positions, [&](int64_t at) { return covered(at) && large[at] >= kLeastGrowth * small[at]; });
  }
}

}  // namespace shardsim
