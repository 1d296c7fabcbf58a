// Ops that make complex numbers, or take them apart.
#include <cmath>
#include <complex>
#include <numbers>

#include "ops/math/elementwise_kernel.hpp"
#include "ops/math/groups.hpp"
#include "propagator/tracer.hpp"

namespace shardsim::ops::math {
namespace {

using Complex = std::complex<double>;

void require_complex(const Tensor& self) {
  if (!is_complex(self.dtype())) refuse("self is {}, but must be complex", describe(self));
}

Tensors view_as_real(const Call& call) {
  require_complex(call.tensor("self"));
  return {as_real(call.tensor("self"))};
}

/// Only the global strides must allow a view: a piece that lies otherwise is copied.
Tensors view_as_complex_meta(const Call& call) {
  const Tensor self = call.tensor("self");
  const Tensor numbers = as_complex(self);
  const Tensor parts = as_real(numbers);
  for (int dim = 0; dim < self.ndim(); ++dim) {
    if (self.numel() == 0 || self.size(dim) == 1 || parts.strides()[dim] == self.strides()[dim]) continue;
    refuse("self has the strides {}, but the last must be 1 and the others even", to_string(self.strides()));
  }
  return {numbers};
}

void keep_complex_dims(RuleSet& r, int dims) {
  for (int dim = 0; dim < dims; ++dim) r.add({{"self", Placement::shard(dim)}}, {Placement::shard(dim)});
  r.linear({"self"});
}

std::vector<Traced> part_of(const TracedCall& call, int part) {
  const Traced self = call.input("self");
  if (part == 0 && !is_complex(self.dtype())) return {self.call("alias")};
  return {self.call("view_as_real").call("select.int", {-1, part})};
}

void check_parts(const Call& call) {
  const DType dtype = call.tensor(0).dtype();
  if ((dtype != DType::float32 && dtype != DType::float64) || call.tensor(1).dtype() != dtype) {
    refuse("both tensors must be float32 or both float64, got {} and {}", describe(call.tensor(0)),
           describe(call.tensor(1)));
  }
}

Tensors from_parts_meta(const Call& call) {
  check_parts(call);
  const Shape shape = broadcast_shapes(call.tensor(0).shape(), call.tensor(1).shape());
  return {Tensor::meta(shape, strides_following(shape, call.tensors()),
                       promote_types(call.tensor(0).dtype(), DType::complex64))};
}

void fill_from_parts(const Call& call, const Tensors& out) {
  for (const int part : {0, 1}) as_real(out[0]).select(-1, part).copy_from(call.tensor(part));
}

std::vector<Traced> polar(const TracedCall& call) {
  check_parts(call);
  const Traced size = call.input("abs");
  const Traced angle = call.input("angle");
  const Traced real = size * angle.call("cos");
  return {real.call("complex", {size * angle.call("sin")})};
}

DType sample_part_dtype(Sampler& s) { return s.chance(0.7) ? DType::float32 : DType::float64; }

SampledArguments sample_complex(Sampler& s) {
  const Shape shape = s.shape(0, 3);
  return {{s.tensor(shape, promote_types(sample_part_dtype(s), DType::complex64))}};
}

SampledArguments sample_parts(Sampler& s) {
  const Shape shape = s.shape(0, 3);
  const DType dtype = sample_part_dtype(s);
  return {{s.tensor(shape, dtype), s.tensor(s.broadcastable(shape), dtype)}};
}

void register_conjugates(Registry& registry) {
  const Elementwise conjugate = {on_all([](auto x) { return x; }) | on_complex([](Complex z) { return std::conj(z); }),
                                 Types::any, linear_in_first};
  for (const char* name : {"conj_physical", "_conj_physical"}) define(registry, unary(name), conjugate);
  // A view, so that it follows writes to its base. It shares no storage, so a write to it is refused.
  registry.define("aten::_conj(Tensor(a) self) -> Tensor(a)")
      .view([conjugate](const Call& call) {
        const Tensor self = call.tensor("self");
        require_complex(self);
        return Tensors{self.is_meta() ? self : elementwise_result(conjugate, call)};
      })
      .rules([](RuleSet& r) { r.elementwise().linear({"self"}); })
      .samples(sample_complex);
  registry.define("aten::conj(Tensor(a) self) -> Tensor(a)")
      .decomposition([](const TracedCall& call) {
        const Traced self = call.input("self");
        return std::vector{self.call(is_complex(self.dtype()) ? "_conj" : "alias")};
      })
      .takes_any_dtype()
      .no_accumulation()
      .samples(sample_complex);
}

}  // namespace

void register_complex(Registry& registry) {
  registry.define("aten::view_as_real(Tensor(a) self) -> Tensor(a)")
      .view(view_as_real)
      .rules([](RuleSet& r) { keep_complex_dims(r, r.call().tensor("self").ndim()); })
      .samples(sample_complex);
  registry.define("aten::view_as_complex(Tensor(a) self) -> Tensor(a)")
      .view([](const Call& call) { return Tensors{as_complex(call.tensor("self"))}; })
      .shapes(view_as_complex_meta)
      .rules([](RuleSet& r) { keep_complex_dims(r, r.outputs()[0].ndim()); })
      .samples([](Sampler& s) {
        Shape shape = s.shape(0, 3);
        shape.push_back(2);
        return SampledArguments{{s.tensor(shape, sample_part_dtype(s))}};
      });
  for (const int part : {0, 1}) {
    registry.define(fmt::format("aten::{}(Tensor(a) self) -> Tensor(a)", part == 0 ? "real" : "imag"))
        .decomposition([part](const TracedCall& call) { return part_of(call, part); })
        .takes_complex()
        .no_accumulation()
        .samples(sample_complex);
  }
  registry.define("aten::complex(Tensor real, Tensor imag) -> Tensor")
      .shapes(from_parts_meta)
      .fill(fill_from_parts)
      .rules([](RuleSet& r) {
        r.elementwise().linear({"real", "imag"});
      })
      .no_accumulation()
      .samples(sample_parts);
  registry.define("aten::polar(Tensor abs, Tensor angle) -> Tensor").decomposition(polar).samples(sample_parts);
  define(registry, unary("angle"),
         {.formula = in_double([](double x) { return std::isnan(x) ? x
                                                     : x < 0       ? std::numbers::pi
                                                                   : 0; }) |
                     on_complex([](Complex z) { return std::arg(z); }),
          .types = Types::to_float,
          .real_result = true});
  register_conjugates(registry);
}

}  // namespace shardsim::ops::math
