#include "sim/checker/evidence.hpp"

#include <algorithm>

namespace shardsim {
namespace {

bool any_tensor(const Case& tested, bool (*test)(const Tensor& tensor, const Tensor& first)) {
  const Tensors& tensors = tested.example.call.tensors();
  return std::any_of(tensors.begin(), tensors.end(), [&](const Tensor& tensor) { return test(tensor, tensors[0]); });
}

bool is_narrow(const Tensor& tensor, const Tensor& /*first*/) {
  return !is_floating(tensor.dtype()) && tensor.dtype() != DType::int64;
}
bool is_whole(const Tensor& tensor, const Tensor& /*first*/) { return !is_floating(tensor.dtype()); }
bool has_other_shape(const Tensor& tensor, const Tensor& first) { return tensor.shape() != first.shape(); }

/// Something about a case that a person can see, and a rule can be made to exclude.
struct Trait {
  const char* condition;
  bool (*shown_by)(const Case&);
};

/// Narrower traits come first.
constexpr Trait kTraits[] = {
    {"only when a shard is empty", [](const Case& tested) { return shard_sizes(tested).empty; }},
    {"only when shards are unequal", [](const Case& tested) { return shard_sizes(tested).unequal; }},
    {"only on meshes of several axes", [](const Case& tested) { return tested.mesh.ndim() > 1; }},
    {"only for bool or narrow integers", [](const Case& tested) { return any_tensor(tested, is_narrow); }},
    {"only for integers or bool", [](const Case& tested) { return any_tensor(tested, is_whole); }},
    {"only when operands differ in shape", [](const Case& tested) { return any_tensor(tested, has_other_shape); }},
};

/// A bit for each trait. Those that are `known` are not looked at, and count as shown.
uint32_t traits_of(const Case& tested, uint32_t known = 0) {
  uint32_t traits = 0;
  for (size_t index = 0; index < std::size(kTraits); ++index) {
    if ((known >> index & 1U) != 0 || kTraits[index].shown_by(tested)) traits |= 1U << index;
  }
  return traits;
}

int64_t size_of(const Case& tested) {
  int64_t elements = 1;
  for (const Tensor& tensor : tested.example.call.tensors()) elements += tensor.numel();
  return elements * tested.mesh.size();
}

/// Failures with every rank holding data say more than those of an empty shard, and wrong values more than errors.
bool is_clearer(const Refutation& a, const Refutation& b) {
  const auto rank = [](const Refutation& one) {
    return std::tuple(shard_sizes(one.tested).empty, one.counterexample.kind == FailureKind::refused,
                      size_of(one.tested));
  };
  return rank(a) < rank(b);
}

}  // namespace

void Evidence::add(const Case& tested, SearchResult result) {
  if (!result.excuse.empty()) report_.passed_over = result.excuse;
  if (result.judged == 0) return;
  add_contrast(tested, result);
  report_.trials += result.judged;
  ++report_.cases;
  note_mesh(to_string(tested.mesh));
  keep_if_clearer(std::move(result.refutation));
}

void Evidence::merge(Evidence later) {
  if (!later.report_.passed_over.empty()) report_.passed_over = std::move(later.report_.passed_over);
  report_.trials += later.report_.trials;
  report_.cases += later.report_.cases;
  for (std::string& mesh : later.report_.meshes) note_mesh(std::move(mesh));
  keep_if_clearer(std::move(later.smallest_));
  in_all_failures_ &= later.in_all_failures_;
  missing_in_a_pass_ |= later.missing_in_a_pass_;
}

void Evidence::note_mesh(std::string mesh) {
  if (std::count(report_.meshes.begin(), report_.meshes.end(), mesh) == 0) report_.meshes.push_back(std::move(mesh));
}

void Evidence::keep_if_clearer(std::optional<Refutation> refutation) {
  if (refutation && (!smallest_ || is_clearer(*refutation, *smallest_))) smallest_ = std::move(refutation);
}

void Evidence::add_contrast(const Case& tested, const SearchResult& result) {
  if (result.refutation) {
    in_all_failures_ &= traits_of(tested);
  } else if (result.judged > 0) {
    missing_in_a_pass_ |= ~traits_of(tested, missing_in_a_pass_);
  }
}

RuleReport Evidence::report(const Registry& registry, const Freedom* freedom, uint64_t key) const {
  RuleReport report = report_;
  report.verdict = smallest_ ? Verdict::refuted : exercised() ? Verdict::holds : Verdict::untested;
  if (!smallest_) return report;

  Refutation shown = freedom ? shrink(registry, *smallest_, *freedom, key) : *smallest_;
  const uint32_t telling = in_all_failures_ & missing_in_a_pass_ & traits_of(shown.tested);
  for (size_t index = std::size(kTraits); freedom != nullptr && index-- > 0;) {
    if ((telling >> index & 1U) != 0) shown.counterexample.condition = kTraits[index].condition;
  }
  report.counterexample = std::move(shown.counterexample);
  return report;
}

}  // namespace shardsim
