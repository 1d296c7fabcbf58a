// What a rank does with local tensors: plain kernels, calls to its groups, and comparisons with a reference.

#include "propagator/plain_tracer.hpp"
#include "sim/spmd/launch_reference.hpp"
#include "sim/spmd/rank_state.hpp"
#include "sim/verify/by_hand/groups.hpp"

namespace shardsim {
namespace {

using Kind = GroupCall::Kind;

Tensor communicate(RankState& state, GroupCall call, const Tensor& input, Site site) {
  state.dispatcher.begin(site, 0);
  if (call.group.size() == 0) call.group = state.groups->world();
  if (input.defined()) call.meta = input;
  try {
    // Copies, since the caller may go on writing to its input and to the result, which other ranks share.
    const Tensor result =
        state.dispatcher.executor().cohort()->call(call, input.defined() ? input.clone() : input, site);
    return result.defined() ? result.clone() : result;
  } catch (const Refusal& refusal) {
    refuse("{}: {}", to_string(call.kind), refusal.what());
  }
}

}  // namespace

Group Rank::group(const std::vector<std::string>& axes) const {
  if (axes.empty()) return state_.groups->world();
  std::vector<int> numbers;
  for (const std::string& axis : axes) numbers.push_back(state_.groups->axis_named(axis));
  const by_hand::Partition& partition = state_.groups->along(numbers);
  return partition.groups[partition.group_of.at(index())];
}

int Rank::coordinate(const std::string& axis) const {
  return mesh().coordinate(index(), state_.groups->axis_named(axis));
}

Tensors Rank::call_local_many(std::string_view op, const std::vector<LocalArgument>& positional,
                              const Keywords& keywords, Site site) {
  PlainTracer tracer(state_.dispatcher.registry(), PlainTracer::Mode::values, state_.begin_call(site));
  const auto add = [&](const Tensor& tensor) {
    if (tensor.defined() && tensor.is_meta()) refuse("{}: a tensor that it was given has no values", op);
    return tensor.defined() ? Value(tracer.add(tensor)) : Value();
  };
  std::vector<TensorRef> distributed;
  Values arguments;
  for (const LocalArgument& argument : positional) {
    collect_tensors(argument.value, distributed);
    Values items;
    for (const Tensor& tensor : argument.tensors) items.push_back(add(tensor));
    arguments.push_back(argument.is_list ? Value::list(items) : items.empty() ? argument.value : items[0]);
  }
  for (const auto& [keyword, argument] : keywords) collect_tensors(argument, distributed);
  if (!distributed.empty()) refuse("{}: call_local takes no distributed tensor; pass its local()", op);

  Tensors results;
  state_.dispatcher.executor().cohort()->off_fiber([&] {
    const Value result = tracer.call(op, arguments, keywords);
    for (const Value& item : result.is_list() ? result.items() : Values{result}) {
      results.push_back(item.is_tensor()   ? tracer.value(item.tensor())
                        : item.is_number() ? Tensor::full({}, item.number(), item.number().dtype())
                                           : Tensor());
    }
  });
  return results;
}

Tensor Rank::call_local(std::string_view op, const std::vector<LocalArgument>& positional, const Keywords& keywords,
                        Site site) {
  const Tensors results = call_local_many(op, positional, keywords, site);
  if (results.size() != 1) refuse("{} does not return one tensor; use call_local_many", op);
  return results[0];
}

Tensor Rank::all_reduce(const Tensor& tensor, ReduceOp op, const Group& group, Site site) {
  return communicate(state_, {.kind = Kind::all_reduce, .group = group, .op = op}, tensor, site);
}

Tensor Rank::all_gather(const Tensor& tensor, int64_t dim, const Group& group, Site site) {
  return communicate(state_, {.kind = Kind::all_gather, .group = group, .dim = dim}, tensor, site);
}

Tensor Rank::reduce_scatter(const Tensor& tensor, ReduceOp op, int64_t dim, const Group& group, Site site) {
  return communicate(state_, {.kind = Kind::reduce_scatter, .group = group, .op = op, .dim = dim}, tensor, site);
}

Tensor Rank::all_to_all(const Tensor& tensor, int64_t split_dim, int64_t concat_dim, const Group& group, Site site) {
  return communicate(state_, {.kind = Kind::all_to_all, .group = group, .dim = split_dim, .concat_dim = concat_dim},
                     tensor, site);
}

Tensor Rank::broadcast(const Tensor& tensor, int root, const Group& group, Site site) {
  return communicate(state_, {.kind = Kind::broadcast, .group = group, .peer = root}, tensor, site);
}

Tensor Rank::shift(const Tensor& tensor, int offset, const Group& group, Site site) {
  return communicate(state_, {.kind = Kind::shift, .group = group, .peer = offset}, tensor, site);
}

void Rank::send(const Tensor& tensor, int to, const Group& group, Site site) {
  communicate(state_, {.kind = Kind::send, .group = group, .peer = to}, tensor, site);
}

Tensor Rank::recv(const Shape& shape, DType dtype, int source, const Group& group, Site site) {
  if (source < 0) refuse("recv: the source {} is outside the group, whose members count from 0", source);
  return communicate(state_, {.kind = Kind::recv, .group = group, .meta = Tensor::meta(shape, dtype), .peer = source},
                     {}, site);
}

void Rank::barrier(const Group& group, Site site) { communicate(state_, {Kind::barrier, group}, {}, site); }

void Rank::compare(const std::string& name, const Tensor& local, Site site) {
  state_.dispatcher.begin(site, 0);
  state_.reference->keep(name, index(), local.defined() ? local.clone() : local, std::nullopt, site);
}

void Rank::compare(const std::string& name, const DTensor& tensor, Site site) {
  state_.reference->keep(name, index(), tensor.local(site), tensor.spec(), site);
}

}  // namespace shardsim
