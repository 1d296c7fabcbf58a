// Ops that work along one dim and keep it: running totals, running extremes and sorting.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/math/elementwise.hpp"
#include "ops/math/groups.hpp"
#include "ops/math/log_add_exp.hpp"
#include "ops/math/reduction.hpp"

namespace shardsim::ops::math {
namespace {

int dim_of(const Call& call) { return wrap_dim(call.integer("dim"), call.tensor("self").ndim()); }

/// Swaps the call's dim with the last one; doing so twice undoes it.
Tensor dim_last(const Tensor& tensor, const Call& call) {
  return tensor.ndim() == 0 ? tensor : tensor.transpose(dim_of(call), -1);
}

void keep_other_dims(RuleSet& r) {
  for (int dim = 0; dim < r.call().tensor("self").ndim(); ++dim) {
    if (dim != dim_of(r.call())) r.add({{"self", Placement::shard(dim)}}, {Placement::shard(dim)});
  }
}

template <class T>
void accumulate_rows(const Tensor& rows, Reduction by) {
  const int64_t length = rows.size(-1);
  for (int64_t start = 0; start < rows.numel(); start += length) {
    T* row = rows.data<T>() + start;
    for (int64_t i = 1; i < length; ++i) row[i] = by == Reduction::sum ? row[i - 1] + row[i] : row[i - 1] * row[i];
  }
}

Tensors running_totals(const Call& call, Reduction by) {
  const DType dtype = accumulated_dtype(call);
  const Tensor input = dim_last(call.tensor("self").to(dtype), call);
  const Tensor rows = Tensor::empty(input.shape(), is_floating(dtype) ? DType::float64 : DType::int64);
  rows.copy_from(input);
  if (is_floating(dtype)) {
    accumulate_rows<double>(rows, by);
  } else {
    accumulate_rows<uint64_t>(rows, by);
  }
  return {dim_last(rows, call).dense(dtype)};
}

void define_scan(Registry& registry, std::string_view name, Reduction by) {
  registry.define(fmt::format("aten::{}(Tensor self, int dim, *, ScalarType? dtype=None) -> Tensor", name))
      .shapes([](const Call& call) {
        dim_of(call);
        return Tensors{Tensor::meta(call.tensor("self").shape(), accumulated_dtype(call))};
      })
      .kernel([by](const Call& call) { return running_totals(call, by); })
      .rules([by](RuleSet& r) {
        keep_other_dims(r);
        if (by == Reduction::sum) {
          r.linear({"self"});
        } else {
          r.passes(by, {"self"});
        }
      })
      .computes_in_target_dtype()
      .samples([](Sampler& s) {
        const Shape shape = s.shape(0, 3);
        SampledArguments sampled{{s.tensor(shape, s.any_dtype()), s.dim(shape.size())}};
        sample_dtype_keyword(s, sampled.keywords);
        return sampled;
      });
}

Tensors running_log_sums(const Call& call) {
  const Tensor self = call.tensor("self");
  check_types(Types::floats, self.dtype());
  const Tensor rows = dim_last(self, call).to(DType::float64).clone();
  for (int64_t start = 0; !rows.is_meta() && start < rows.numel(); start += rows.size(-1)) {
    double* row = rows.data<double>() + start;
    std::partial_sum(row, row + rows.size(-1), row, log_add_exp);
  }
  return {dim_last(rows, call).dense(self.dtype())};
}

/// As in ATen, the last of equal extremes wins, and NaN beats every number.
Tensors running_extremes(const Call& call, Reduction pick) {
  const Tensor self = call.tensor("self");
  const Tensor rows = dim_last(self, call).to(compute_dtype(self.dtype())).clone();
  const Tensor indices = Tensor::empty(rows.shape(), DType::int64);
  const int64_t length = rows.size(-1);
  with_compute_type(rows.dtype(), [&]<class T>(T /*zero*/) {
    for (int64_t start = 0; start < rows.numel(); start += length) {
      T* row = rows.data<T>() + start;
      for (int64_t i = 0, best = 0; i < length; ++i) {
        if (std::isnan(row[i]) || (pick == Reduction::max ? row[i] >= row[best] : row[i] <= row[best])) best = i;
        row[i] = row[best];
        indices.data<int64_t>()[start + i] = best;
      }
    }
  });
  return {dim_last(rows, call).dense(self.dtype()), dim_last(indices, call).contiguous()};
}

void define_running_extremes(Registry& registry, Reduction pick) {
  registry.define(fmt::format("aten::cum{}(Tensor self, int dim) -> (Tensor values, Tensor indices)", to_string(pick)))
      .shapes([](const Call& call) {
        dim_of(call);
        const Tensor self = call.tensor("self");
        return Tensors{Tensor::meta(self.shape(), self.dtype()), Tensor::meta(self.shape(), DType::int64)};
      })
      .kernel([pick](const Call& call) { return running_extremes(call, pick); })
      .rules(keep_other_dims)
      .no_accumulation()
      .samples([](Sampler& s) {
        const Shape shape = s.shape(0, 3);
        return SampledArguments{{s.tensor(shape, s.any_dtype()), s.dim(shape.size())}};
      });
}

/// Writes the first elements of each row in order, with their positions. NaN is the largest, and ties keep their order.
template <class T>
void order_rows(const Tensor& rows, bool descending, const Tensor& values, const Tensor& indices) {
  const int64_t length = rows.size(-1);
  const int64_t count = values.size(-1);
  const auto less = [](T a, T b) { return a < b || (!std::isnan(a) && std::isnan(b)); };
  std::vector<int64_t> order(static_cast<size_t>(length));
  for (int64_t r = 0; r * count < values.numel(); ++r) {
    const T* row = rows.data<T>() + r * length;
    const auto before = [&](int64_t i, int64_t j) {
      if (less(row[i], row[j])) return !descending;
      return less(row[j], row[i]) ? descending : i < j;
    };
    std::iota(order.begin(), order.end(), 0);
    std::partial_sort(order.begin(), order.begin() + count, order.end(), before);
    std::copy_n(order.begin(), count, indices.data<int64_t>() + r * count);
    for (int64_t i = 0; i < count; ++i) values.data<T>()[r * count + i] = row[order[static_cast<size_t>(i)]];
  }
}

Tensors first_in_order(const Call& call, int64_t count, bool descending) {
  const Tensor input = call.tensor("self");
  const bool real = is_floating(input.dtype());
  const Tensor rows = dim_last(input, call).dense(real ? DType::float64 : DType::int64);
  Shape shape = rows.shape();
  if (!shape.empty()) shape.back() = count;
  const Tensor values = Tensor::empty(shape, rows.dtype());
  const Tensor indices = Tensor::empty(shape, DType::int64);
  (real ? order_rows<double> : order_rows<int64_t>)(rows, descending, values, indices);
  return {dim_last(values, call).dense(input.dtype()), dim_last(indices, call).contiguous()};
}

Tensors sort_meta(const Call& call) {
  dim_of(call);
  const Tensor self = call.tensor("self");
  const Shape strides = strides_following(self.shape(), {self});
  return {Tensor::meta(self.shape(), strides, self.dtype()), Tensor::meta(self.shape(), strides, DType::int64)};
}

void define_sort(Registry& registry, std::string_view signature, const Keywords& required) {
  registry.define(fmt::format("aten::{} -> (Tensor values, Tensor indices)", signature))
      .shapes(sort_meta)
      .kernel([](const Call& call) {
        return first_in_order(call, call.tensor("self").size(dim_of(call)), call.flag("descending"));
      })
      .rules(keep_other_dims)
      .no_accumulation()
      .samples([required](Sampler& s) {
        const Shape shape = s.shape(0, 3);
        SampledArguments sampled{{s.tensor(shape, s.any_dtype())}, required};
        sampled.keywords.emplace_back("dim", s.dim(shape.size()));
        sampled.keywords.emplace_back("descending", s.chance());
        return sampled;
      });
}

Tensors topk_meta(const Call& call) {
  const Tensor self = call.tensor("self");
  const int dim = dim_of(call);
  const int64_t k = call.integer("k");
  check_types(Types::numbers, self.dtype());
  if (k < 0 || k > self.size(dim)) refuse("k = {} is out of range for dim {} of size {}", k, dim, self.size(dim));
  Shape shape = self.shape();
  if (!shape.empty()) shape[static_cast<size_t>(dim)] = k;
  return {Tensor::meta(shape, self.dtype()), Tensor::meta(shape, DType::int64)};
}

}  // namespace

void register_sequences(Registry& registry) {
  define_scan(registry, "cumsum", Reduction::sum);
  define_scan(registry, "cumprod", Reduction::product);
  define_running_extremes(registry, Reduction::max);
  define_running_extremes(registry, Reduction::min);
  registry.define("aten::logcumsumexp(Tensor self, int dim) -> Tensor")
      .shapes_and_kernel([](const Call& call) {
        dim_of(call);
        return running_log_sums(call);
      })
      .rules(keep_other_dims)
      .samples([](Sampler& s) {
        const Shape shape = s.shape(0, 3);
        return SampledArguments{{s.tensor(shape, s.floating()), s.dim(shape.size())}};
      });
  define_sort(registry, "sort(Tensor self, int dim=-1, bool descending=False)", {});
  define_sort(registry, "sort.stable(Tensor self, *, bool? stable, int dim=-1, bool descending=False)",
              {{"stable", true}});
  registry
      .define(
          "aten::topk(Tensor self, SymInt k, int dim=-1, bool largest=True, bool sorted=True) -> (Tensor values, "
          "Tensor indices)")
      .shapes(topk_meta)
      .kernel([](const Call& call) { return first_in_order(call, call.integer("k"), call.flag("largest")); })
      .rules(keep_other_dims)
      .no_accumulation()
      .samples([](Sampler& s) {
        const Shape shape = s.shape(1, 3);
        return SampledArguments{{s.tensor(shape, s.numeric()), s.integer(1, 3), s.dim(shape.size()), s.chance()}};
      });
}

}  // namespace shardsim::ops::math
