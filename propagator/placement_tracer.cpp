#include "propagator/placement_tracer.hpp"

#include <algorithm>

#include "propagator/lowering.hpp"
#include "propagator/tracer.hpp"

namespace shardsim {
namespace {

class PlacementTracer : public Tracer {
 public:
  PlacementTracer(Propagator& propagator, const Mesh& mesh) : propagator_(propagator), mesh_(mesh) {}

  Trace run(const Decomposition& body, const Call& call, const std::vector<Placements>& placements) {
    std::vector<TensorRef> inputs;
    for (size_t slot = 0; slot < placements.size(); ++slot) {
      inputs.push_back(add({call.tensors()[slot], mesh_, placements[slot]}));
    }
    for (const Traced& result : body(TracedCall(call, *this, inputs))) {
      trace_.outputs.push_back(result.defined() ? spec(result.ref()) : TensorSpec{{}, mesh_, {}});
    }
    // A decomposition may write to its arguments instead of returning their new values.
    const BaseCall own = lower(call).front();
    for (const BaseCall::Write& write : own.writes) {
      if (write.output == std::ssize(trace_.outputs)) trace_.outputs.push_back(spec({write.slot}));
    }
    return std::move(trace_);
  }

  const Registry& registry() const override { return propagator_.registry(); }
  Tensor meta(TensorRef tensor) const override { return spec(tensor).meta; }
  void release(TensorRef /*tensor*/) override {}

  Value invoke(Binding binding) override {
    const std::vector<TensorRef> refs = assign_slots(binding.arguments);
    Tensors tensors;
    for (const TensorRef ref : refs) tensors.push_back(meta(ref));
    Values returned;
    for (const BaseCall& base : lower(Call(*binding.op, std::move(binding.arguments), std::move(tensors)))) {
      run_base(base, refs, returned);
    }
    return package_results(*binding.op, std::move(returned));
  }

  TensorRef redistribute(TensorRef tensor, const Placements& placements) override {
    TensorSpec moved = spec(tensor);
    const Placements target = checked_placements(placements, moved.meta, mesh_);
    trace_.cost += redistribution_cost(moved, target, propagator_.options().planner);
    moved.placements = target;
    return add(std::move(moved));
  }

 private:
  const TensorSpec& spec(TensorRef tensor) const { return specs_[static_cast<size_t>(tensor.id)]; }

  TensorRef add(TensorSpec tensor) {
    specs_.push_back(std::move(tensor));
    return {static_cast<int>(specs_.size()) - 1};
  }

  Query query_for(const BaseCall& base, const std::vector<TensorRef>& refs) const {
    const auto placements_of = [&](int slot) { return spec(refs[static_cast<size_t>(slot)]).placements; };
    Query query{base.call, mesh_, {}};
    for (const int slot : base.slots) query.placements.push_back(placements_of(slot));
    // Under an in-place view, shards follow their dims.
    if (base.rebinds) return query;
    for (const BaseCall::Write& write : base.writes) {
      const auto read = std::find(base.slots.begin(), base.slots.end(), write.slot);
      const int slot = read == base.slots.end() ? -1 : static_cast<int>(read - base.slots.begin());
      query.writes.push_back({write.output, placements_of(write.slot), slot});
    }
    return query;
  }

  std::shared_ptr<const Decision> decide(const BaseCall& base, const std::vector<TensorRef>& refs) {
    const Op& op = base.call.op();
    std::shared_ptr<const Decision> decision = propagator_.propagate(query_for(base, refs));
    const bool reads_data = decision->route == Decision::Route::decomposition && decision->outputs.empty();
    if (reads_data || returns_number(op) || op.data_dependent_shape) {
      throw DataDependent(op.name + ": the result depends on values, and only shapes are known here");
    }
    trace_.cost += decision->cost;
    trace_.gives_up_placements |= decision->gives_up_placements;
    for (const Rule& rule : decision->rules) {
      trace_.even |= rule.even;
      trace_.nonempty |= rule.nonempty;
    }
    return decision;
  }

  void run_base(const BaseCall& base, const std::vector<TensorRef>& refs, Values& returned) {
    const std::shared_ptr<const Decision> decision = decide(base, refs);
    const std::vector<TensorSpec>& outputs = decision->outputs;
    Values results(outputs.size());
    for (const BaseCall::Write& write : base.writes) {
      const auto index = static_cast<size_t>(write.output);
      if (index >= outputs.size() || !outputs[index].meta.defined()) continue;
      const TensorRef ref = refs[static_cast<size_t>(write.slot)];
      TensorSpec& target = specs_[static_cast<size_t>(ref.id)];
      if (base.rebinds || target.meta.shape() != outputs[index].meta.shape()) {
        target = {outputs[index].meta.to(target.meta.dtype()), mesh_, outputs[index].placements};
      }
      results[index] = ref;
    }
    for (size_t index = 0; index < std::min(static_cast<size_t>(base.returned), outputs.size()); ++index) {
      const bool is_new = results[index].is_none() && outputs[index].meta.defined();
      returned.push_back(is_new ? Value(add(outputs[index])) : results[index]);
    }
  }

  Propagator& propagator_;
  const Mesh& mesh_;
  std::vector<TensorSpec> specs_;
  Trace trace_;
};

}  // namespace

Trace trace_placements(Propagator& propagator, const Decomposition& body, const Call& call, const Mesh& mesh,
                       const std::vector<Placements>& inputs) {
  return PlacementTracer(propagator, mesh).run(body, call, inputs);
}

}  // namespace shardsim
