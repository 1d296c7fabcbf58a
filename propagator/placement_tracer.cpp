#include "propagator/placement_tracer.hpp"

#include "propagator/call_driver.hpp"

namespace shardsim {
namespace {

/// An inner call on the tensors `refs`; or, with a `target`, the redistribution of one.
struct Step {
  BaseCall base;
  std::vector<TensorRef> refs;
  std::optional<Placements> target = {};
};

/// What a body did. It sees no placements, so it does the same under all of them.
struct Recording {
  std::vector<Step> steps;
  std::vector<TensorRef> results;
};

[[noreturn]] void needs_values(const Op& op) {
  throw DataDependent(op.name + ": the result depends on values, and only shapes are known here");
}

class PlacementTracer : public CallDriver {
 public:
  PlacementTracer(Propagator& propagator, const Call& call, const Mesh& mesh, const std::vector<Placements>& placements)
      : propagator_(propagator), call_(call), mesh_(mesh) {
    for (size_t slot = 0; slot < placements.size(); ++slot) add({call.tensors()[slot], mesh_, placements[slot]});
  }

  Trace run(const Decomposition& body) {
    std::vector<TensorRef> inputs(specs_.size());
    for (size_t slot = 0; slot < inputs.size(); ++slot) inputs[slot].id = static_cast<int>(slot);
    recording_.results = run_body(body, call_, inputs);
    return finish(recording_);
  }

  /// What `run` did.
  Recording take_recording() { return std::move(recording_); }

  /// Nothing, as soon as a step gives up a placement.
  std::optional<Trace> replay_keeping_placements(const Recording& recording) {
    replays_ = true;
    specs_.reserve(specs_.size() + recording.steps.size());
    Values returned;
    for (const Step& step : recording.steps) {
      if (step.target) {
        move_to(step.refs.front(), *step.target);
      } else {
        run_base(step.base, step.refs, returned);
      }
      if (trace_.gives_up_placements) return std::nullopt;
      returned.clear();
    }
    return finish(recording);
  }

  const Registry& registry() const override { return propagator_.registry(); }
  Tensor meta(TensorRef tensor) const override { return spec(tensor).meta; }
  void release(TensorRef /*tensor*/) override {}

  TensorRef redistribute(TensorRef tensor, const Placements& placements) override {
    const TensorRef moved = move_to(tensor, placements);
    recording_.steps.push_back({{}, {tensor}, placements});
    return moved;
  }

 private:
  TensorRef move_to(TensorRef tensor, const Placements& placements) {
    TensorSpec moved = spec(tensor);
    const Placements target = checked_placements(placements, moved.meta, mesh_);
    trace_.cost += redistribution_cost(moved, target, propagator_.options().planner);
    moved.placements = target;
    return add(std::move(moved));
  }

  Trace finish(const Recording& recording) {
    for (const TensorRef result : recording.results) {
      trace_.outputs.push_back(is_none(result) ? TensorSpec{{}, mesh_, {}} : spec(result));
    }
    return std::move(trace_);
  }

  const TensorSpec& spec(TensorRef tensor) const { return specs_[static_cast<size_t>(tensor.id)]; }

  TensorRef add(TensorSpec tensor) {
    specs_.push_back(std::move(tensor));
    return {static_cast<int>(specs_.size()) - 1};
  }

  Query query_for(const BaseCall& base, const std::vector<TensorRef>& refs) const {
    const auto placements_of = [&](int slot) { return spec(refs[static_cast<size_t>(slot)]).placements; };
    Query query{base.call, mesh_, {}};
    query.placements.reserve(base.slots.size());
    for (const int slot : base.slots) query.placements.push_back(placements_of(slot));
    // Under an in-place view, shards follow their dims.
    if (base.rebinds) return query;
    for (const BaseCall::Write& write : base.writes) {
      query.writes.push_back(query_write(base, write, placements_of(write.slot)));
    }
    return query;
  }

  std::shared_ptr<const Decision> decide(const BaseCall& base, const std::vector<TensorRef>& refs) {
    const Op& op = base.call.op();
    std::shared_ptr<const Decision> decision = propagator_.propagate(query_for(base, refs));
    const bool reads_data = decision->route == Decision::Route::decomposition && decision->outputs.empty();
    if (reads_data || op.data_dependent_shape) needs_values(op);
    trace_.cost += decision->cost;
    trace_.gives_up_placements |= decision->gives_up_placements;
    for (const Rule& rule : decision->rules) {
      trace_.even |= rule.even;
      trace_.nonempty |= rule.nonempty;
    }
    return decision;
  }

  Refs dispatch(const BaseCall& base, const Refs& refs) override {
    const std::shared_ptr<const Decision> decision = decide(base, refs);
    if (!replays_) recording_.steps.push_back({base, refs});
    Refs outputs;
    outputs.reserve(decision->outputs.size());
    for (const TensorSpec& output : decision->outputs)
      outputs.push_back(output.meta.defined() ? add(output) : TensorRef());
    return outputs;
  }

  void store(const BaseCall& base, TensorRef output, TensorRef target) override {
    const TensorSpec& value = spec(output);
    TensorSpec& written = specs_[static_cast<size_t>(target.id)];
    if (base.rebinds || written.meta.shape() != value.meta.shape()) {
      written = {value.meta.to(written.meta.dtype()), mesh_, value.placements};
    }
  }

  Value to_number(const Op& op, TensorRef /*output*/) override { needs_values(op); }

  Propagator& propagator_;
  const Call& call_;
  const Mesh& mesh_;
  std::vector<TensorSpec> specs_;
  Trace trace_;
  Recording recording_;
  bool replays_ = false;
};

}  // namespace

Trace trace_placements(Propagator& propagator, const Decomposition& body, const Call& call, const Mesh& mesh,
                       const std::vector<Placements>& inputs) {
  return PlacementTracer(propagator, call, mesh, inputs).run(body);
}

std::vector<std::optional<Trace>> traces_that_keep_placements(Propagator& propagator, const Call& call,
                                                              const Mesh& mesh,
                                                              const std::vector<std::vector<Placements>>& inputs) {
  std::optional<Recording> recording;
  std::vector<std::optional<Trace>> traces(inputs.size());
  for (size_t index = 0; index < inputs.size(); ++index) {
    PlacementTracer tracer(propagator, call, mesh, inputs[index]);
    try {
      if (recording) {
        traces[index] = tracer.replay_keeping_placements(*recording);
        continue;
      }
      Trace trace = tracer.run(call.op().decomposition);
      recording = tracer.take_recording();
      if (!trace.gives_up_placements) traces[index] = std::move(trace);
    } catch (const Refusal&) {
      // It reads data, or an inner propagation rule refuses these placements.
    }
  }
  return traces;
}

}  // namespace shardsim
