#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "propagator/call.hpp"
#include "propagator/rule_set.hpp"
#include "propagator/sampler.hpp"
#include "propagator/schema.hpp"
#include "tensor/layout.hpp"

namespace shardsim {

class Traced;
class TracedCall;

/// One rank's part of a call whose strategy is chosen.
struct LocalCall {
  /// On this rank's pieces.
  Call call;
  /// On meta tensors with global shapes, and with the arguments as written.
  const Call& global;
  const Mesh& mesh;
  /// Placements for each slot.
  const std::vector<Placements>& inputs;
  /// One for each output; a `None` output has an undefined `meta`.
  const std::vector<TensorSpec>& outputs;
  int rank;

  /// The global indices that this rank holds of a tensor argument, or of an output.
  Layout layout(Arg arg) const;
  Layout output_layout(int output = 0) const;
  Shape output_shape(int output = 0) const;
};

/// Gives a call's outputs: its tensor results in schema order, lists flattened, then the new value of
/// each written tensor that is not among them. It never writes to an argument. A `None` result is
/// an undefined tensor, and a number is a 0-d one.
using Kernel = std::function<Tensors(const Call&)>;
using Decomposition = std::function<std::vector<Traced>(const TracedCall&)>;
using StrategyFunction = std::function<std::vector<Strategy>(const Query&)>;
using PropagationRule = std::function<Propagation(const Query&)>;
using WriteCondition = bool (*)(const Call&, std::string_view argument);

/// Which arguments besides tensors count in the cache key.
struct CacheKey {
  /// Positional arguments from this position on.
  int from_position = 0;
  /// These keyword-only arguments.
  std::vector<std::string> keywords = {};
  /// Whether the tensors in lists count.
  bool flatten_lists = true;
};

/// Where an op's strategy comes from.
enum class Origin : uint8_t { manual, inplace, out, functional, foreach, decomposition };

/// Everything known about one overload. `OpBuilder` fills it in, and explains the fields.
struct Op {
  Schema schema;
  /// `aten.add.Tensor`
  std::string name;
  Origin origin = Origin::manual;
  /// For a variant, the op whose kernel and rules it uses.
  const Op* base = nullptr;
  bool built_in = false;

  Kernel shapes;
  Kernel kernel;
  Decomposition decomposition;

  std::function<void(RuleSet&)> rules;
  StrategyFunction strategies;
  PropagationRule propagation;
  /// Rules from a scenario or a rule file. They replace the strategy and run with the plain kernel.
  std::optional<Rules> given_rules;
  std::function<bool(const Query&, const Strategy&)> admits;
  Decomposition expansion;
  std::function<Call(const LocalCall&)> localize;
  std::function<Tensors(const LocalCall&)> local_step;
  std::optional<CacheKey> cache_key;

  std::function<SampledArguments(Sampler&)> samples;

  std::vector<std::string> also_writes;
  WriteCondition writes_only_if = nullptr;
  std::vector<std::string> other_mesh_arguments;
  bool is_view = false;
  bool numbers_as_tensors = false;
  bool data_dependent_shape = false;
  bool allows_uneven = true;
  bool accumulates = true;
  bool random = false;
  bool checks_dtypes = false;
  bool takes_complex = false;
  bool takes_float8 = false;
  bool writes_repeats = false;
  bool computes_in_target_dtype = false;

  const Op& base_or_self() const { return base != nullptr ? *base : *this; }
};

/// Describes one op, or several alike. `Registry::define` returns it.
class OpBuilder {
 public:
  explicit OpBuilder(std::vector<Op*> ops) : ops_(std::move(ops)) {}

  /// The outputs as meta tensors, with the strides that ATen would give. Refuses bad arguments.
  OpBuilder& shapes(const Kernel& shapes);
  /// The kernel. It runs after `shapes` has accepted the same call.
  OpBuilder& kernel(const Kernel& kernel);
  /// A kernel that fills outputs already allocated from `shapes`: contiguous and uninitialised.
  OpBuilder& fill(const std::function<void(const Call&, const Tensors&)>& fill);
  /// One function for both shapes and kernel, built from what works on meta tensors too.
  OpBuilder& shapes_and_kernel(const Kernel& both);
  /// The same for a view op: its results alias the first argument.
  OpBuilder& view(const Kernel& both);
  /// The op in terms of others. It gives the shapes, the kernel and the strategy where those are missing.
  OpBuilder& decomposition(const Decomposition& decomposition);

  // The three ways to give a strategy.
  OpBuilder& rules(const std::function<void(RuleSet&)>& rules);
  OpBuilder& strategies(const StrategyFunction& strategies);
  OpBuilder& propagation(const PropagationRule& rule);

  /// Drops combinations of one-axis rules that do not hold together on the whole mesh.
  OpBuilder& admits(const std::function<bool(const Query&, const Strategy&)>& admits);
  /// Several calls to run in the op's place where, collectives between them included, they cost less
  /// than its best strategy. Returning nothing means that it does not apply to this call.
  OpBuilder& expansion(const Decomposition& expansion);
  /// Rewrites arguments that name global sizes for one rank. Given rules get this too.
  OpBuilder& localize(const std::function<Call(const LocalCall&)>& localize);
  /// The usual case of that: `argument` is the shape of the first result.
  OpBuilder& size_argument(const char* argument);
  /// Runs on each rank in the kernel's place, and sees global offsets. Given rules get it only if
  /// they make a `MaskP`, or the op is random.
  OpBuilder& local_step(const std::function<Tensors(const LocalCall&)>& step);
  /// Narrows the cache key, which by default holds every argument.
  OpBuilder& cache_key(const CacheKey& key);

  OpBuilder& samples(const std::function<SampledArguments(Sampler&)>& samples);

  /// Arguments that are written although the schema does not mark them.
  OpBuilder& also_writes(const std::vector<std::string>& arguments);
  /// Says whether a call really changes a written argument. If not, its output is not written back.
  OpBuilder& writes_only_if(WriteCondition condition);
  /// Replicated arguments that may live on another mesh, such as an optimizer's step counter.
  OpBuilder& other_mesh_arguments(const std::vector<std::string>& arguments);
  /// A number may stand for a `Tensor` argument.
  OpBuilder& numbers_as_tensors();
  /// Result sizes depend on data; `shapes` gives an upper bound, and the op runs replicated.
  OpBuilder& data_dependent_shape();
  /// Every rule of this op needs equal shards.
  OpBuilder& even_shards_only();
  /// No result element is a long sum, so the judge allows only a few roundings.
  OpBuilder& no_accumulation();
  /// Draws from `Call::random_key`.
  OpBuilder& random();
  /// A built-in op refuses complex tensors, and 8-bit floats, unless it says that it takes them. Views take all.
  OpBuilder& takes_complex();
  OpBuilder& takes_float8();
  OpBuilder& takes_any_dtype() { return takes_complex().takes_float8(); }
  /// In place, it may write a tensor whose elements share memory, as after `expand`.
  OpBuilder& writes_repeats();
  /// In place or with `out=`, a `dtype` argument that is `None` means the dtype of the written tensor.
  OpBuilder& computes_in_target_dtype();

 private:
  std::vector<Op*> ops_;
};

}  // namespace shardsim
