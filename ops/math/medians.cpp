// Medians. Of two middle elements the lower counts, and equal ones are ordered by position.
#include <algorithm>
#include <cmath>

#include "ops/math/elementwise.hpp"
#include "ops/math/groups.hpp"
#include "ops/math/reduction.hpp"

namespace shardsim::ops::math {
namespace {

/// The first NaN wins, unless NaNs are skipped and a number is left. `order` is scratch space.
template <class T>
int64_t middle_position(const T* row, int64_t length, bool skips_nan, std::vector<int64_t>& order) {
  order.clear();
  for (int64_t i = 0; i < length; ++i) {
    if (!std::isnan(row[i])) {
      order.push_back(i);
    } else if (!skips_nan) {
      return i;
    }
  }
  if (order.empty()) return 0;
  const auto middle = order.begin() + (std::ssize(order) - 1) / 2;
  std::nth_element(order.begin(), middle, order.end(),
                   [row](int64_t i, int64_t j) { return row[i] < row[j] || (row[i] == row[j] && i < j); });
  return *middle;
}

Tensors medians(const Call& call, bool skips_nan) {
  const ReducedDims dims(call);
  const Tensor self = call.tensor("self");
  const Tensor rows = dims.rows(self);
  const Tensor values = Tensor::full(dims.result_shape(), double{NAN}, rows.dtype());
  const Tensor indices = Tensor::empty(dims.result_shape(), DType::int64);
  std::vector<int64_t> order;
  with_compute_type(rows.dtype(), [&]<class T>(T /*zero*/) {
    for (int64_t i = 0; dims.length() > 0 && i < values.numel(); ++i) {
      const T* row = rows.data<T>() + i * dims.length();
      indices.data<int64_t>()[i] = middle_position(row, dims.length(), skips_nan, order);
      values.data<T>()[i] = row[indices.data<int64_t>()[i]];
    }
  });
  return call.has("dim") ? Tensors{values.to(self.dtype()), indices} : Tensors{values.to(self.dtype())};
}

Tensors median_meta(const Call& call) {
  const ReducedDims dims(call);
  const DType dtype = call.tensor("self").dtype();
  check_types(Types::numbers, dtype);
  if (!call.has("dim")) return dims.meta(dtype);
  dims.require_elements();
  return {dims.meta(dtype)[0], dims.meta(DType::int64)[0]};
}

}  // namespace

void register_medians(Registry& registry) {
  for (const bool skips_nan : {false, true}) {
    const std::string name = skips_nan ? "nanmedian" : "median";
    const std::string whole = name + "(Tensor self) -> Tensor";
    const std::string along =
        name + ".dim(Tensor self, int dim, bool keepdim=False) -> (Tensor values, Tensor indices)";
    define_reduction(registry, {{whole.c_str(), DimForm::none}, {along.c_str(), DimForm::one}},
                     {.shapes = median_meta,
                      .kernel = [skips_nan](const Call& call) { return medians(call, skips_nan); },
                      .rules = [](RuleSet& r) { ReducedDims(r.call()).keep_shards(r); },
                      .dtypes = &Sampler::numeric,
                      .accumulates = false});
  }
}

}  // namespace shardsim::ops::math
