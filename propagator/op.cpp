#include "propagator/op.hpp"

#include "propagator/checked_kernel.hpp"

namespace shardsim {
namespace {

void require_argument(const Op& op, std::string_view argument) {
  if (op.schema.find(argument) < 0) reject("{} has no argument '{}'", op.name, argument);
}

bool has_own_strategy(const Op& op) { return op.rules || op.strategies || op.propagation || op.given_rules; }

/// Makes room for one of the three kinds of strategy.
void start_strategy(Op& op) {
  op.rules = nullptr;
  op.strategies = nullptr;
  op.propagation = nullptr;
  op.origin = Origin::manual;
}

}  // namespace

Layout LocalCall::layout(Arg arg) const {
  const int slot = global.slot(arg);
  if (slot < 0) return {};
  return layout_of(global.tensor(arg).shape(), mesh, inputs[static_cast<size_t>(slot)], rank);
}

Layout LocalCall::output_layout(int output) const {
  const TensorSpec& spec = outputs.at(static_cast<size_t>(output));
  return spec.meta.defined() ? layout_of(spec.meta.shape(), mesh, spec.placements, rank) : Layout();
}

Shape LocalCall::output_shape(int output) const {
  const TensorSpec& spec = outputs.at(static_cast<size_t>(output));
  return spec.meta.defined() ? local_shape(spec.meta.shape(), mesh, spec.placements, rank) : Shape();
}

OpBuilder& OpBuilder::shapes(const Kernel& shapes) {
  for (Op* op : ops_) op->shapes = shapes;
  return *this;
}

OpBuilder& OpBuilder::kernel(const Kernel& kernel) {
  for (Op* op : ops_) op->kernel = kernel;
  return *this;
}

OpBuilder& OpBuilder::fill(const std::function<void(const Call&, const Tensors&)>& fill) {
  return kernel(CheckedKernel{[fill](const Call& call) {
    if (!call.op().shapes) reject("{} has a kernel that fills its outputs, but no shapes", call.op().name);
    Tensors outputs = call.op().shapes(call.as_meta());
    for (Tensor& output : outputs) {
      if (output.defined()) output = Tensor::empty(output.shape(), output.dtype());
    }
    fill(call, outputs);
    return outputs;
  }});
}

OpBuilder& OpBuilder::shapes_and_kernel(const Kernel& both) { return shapes(both).kernel(CheckedKernel{both}); }

OpBuilder& OpBuilder::view(const Kernel& both) {
  for (Op* op : ops_) op->is_view = true;
  return shapes_and_kernel(both).no_accumulation().takes_any_dtype();
}

OpBuilder& OpBuilder::decomposition(const Decomposition& decomposition) {
  for (Op* op : ops_) {
    op->decomposition = decomposition;
    if (!has_own_strategy(*op)) op->origin = Origin::decomposition;
  }
  return *this;
}

OpBuilder& OpBuilder::rules(const std::function<void(RuleSet&)>& rules) {
  for (Op* op : ops_) {
    start_strategy(*op);
    op->rules = rules;
  }
  return *this;
}

OpBuilder& OpBuilder::strategies(const StrategyFunction& strategies) {
  for (Op* op : ops_) {
    start_strategy(*op);
    op->strategies = strategies;
  }
  return *this;
}

OpBuilder& OpBuilder::propagation(const PropagationRule& rule) {
  for (Op* op : ops_) {
    start_strategy(*op);
    op->propagation = rule;
  }
  return *this;
}

OpBuilder& OpBuilder::admits(const std::function<bool(const Query&, const Strategy&)>& admits) {
  for (Op* op : ops_) op->admits = admits;
  return *this;
}

OpBuilder& OpBuilder::expansion(const Decomposition& expansion) {
  for (Op* op : ops_) op->expansion = expansion;
  return *this;
}

OpBuilder& OpBuilder::localize(const std::function<Call(const LocalCall&)>& localize) {
  for (Op* op : ops_) op->localize = localize;
  return *this;
}

OpBuilder& OpBuilder::size_argument(const char* argument) {
  for (const Op* op : ops_) require_argument(*op, argument);
  return localize([name = std::string(argument)](const LocalCall& local) {
    return local.call.with(std::string_view(name), local.output_shape());
  });
}

OpBuilder& OpBuilder::local_step(const std::function<Tensors(const LocalCall&)>& step) {
  for (Op* op : ops_) op->local_step = step;
  return *this;
}

OpBuilder& OpBuilder::cache_key(const CacheKey& key) {
  for (Op* op : ops_) op->cache_key = key;
  return *this;
}

OpBuilder& OpBuilder::samples(const std::function<SampledArguments(Sampler&)>& samples) {
  for (Op* op : ops_) op->samples = samples;
  return *this;
}

OpBuilder& OpBuilder::also_writes(const std::vector<std::string>& arguments) {
  for (Op* op : ops_) {
    for (const std::string& argument : arguments) require_argument(*op, argument);
    op->also_writes = arguments;
  }
  return *this;
}

OpBuilder& OpBuilder::writes_only_if(WriteCondition condition) {
  for (Op* op : ops_) op->writes_only_if = condition;
  return *this;
}

OpBuilder& OpBuilder::other_mesh_arguments(const std::vector<std::string>& arguments) {
  for (Op* op : ops_) {
    for (const std::string& argument : arguments) require_argument(*op, argument);
    op->other_mesh_arguments = arguments;
  }
  return *this;
}

OpBuilder& OpBuilder::numbers_as_tensors() {
  for (Op* op : ops_) op->numbers_as_tensors = true;
  return *this;
}

OpBuilder& OpBuilder::data_dependent_shape() {
  for (Op* op : ops_) op->data_dependent_shape = true;
  return *this;
}

OpBuilder& OpBuilder::even_shards_only() {
  for (Op* op : ops_) op->allows_uneven = false;
  return *this;
}

OpBuilder& OpBuilder::no_accumulation() {
  for (Op* op : ops_) op->accumulates = false;
  return *this;
}

OpBuilder& OpBuilder::random() {
  for (Op* op : ops_) op->random = true;
  return *this;
}

OpBuilder& OpBuilder::takes_complex() {
  for (Op* op : ops_) op->takes_complex = true;
  return *this;
}

OpBuilder& OpBuilder::takes_float8() {
  for (Op* op : ops_) op->takes_float8 = true;
  return *this;
}

OpBuilder& OpBuilder::writes_repeats() {
  for (Op* op : ops_) op->writes_repeats = true;
  return *this;
}

OpBuilder& OpBuilder::computes_in_target_dtype() {
  for (Op* op : ops_) op->computes_in_target_dtype = true;
  return *this;
}

}  // namespace shardsim
