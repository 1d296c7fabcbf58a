#include "sim/verify/by_hand/groups.hpp"

#include <algorithm>
#include <numeric>

#include "tensor/suggest.hpp"

namespace shardsim::by_hand {
namespace {

ReduceOp reduce_op_of(const Item& item) {
  const std::optional<ReduceOp> op =
      item.plain.kind() == Value::Kind::string ? parse_reduce_op(item.plain.string()) : std::nullopt;
  if (!op) refuse(R"(the reduction must be "sum", "avg", "max", "min" or "product", not {})", describe(item));
  return *op;
}

}  // namespace

int Groups::axis_named(const std::string& name) const {
  std::vector<std::string> names;
  for (const MeshAxis& axis : mesh_.axes()) {
    if (axis.name == name) return static_cast<int>(names.size());
    names.push_back(axis.name);
  }
  refuse("the mesh has no axis '{}'{}", name, did_you_mean(name, names));
}

int Groups::axis_of(const Item& item) const {
  if (item.plain.kind() == Value::Kind::string) return axis_named(item.plain.string());
  refuse(R"(a group is an axis such as "{}", a list of axes, or lists of ranks such as [[0, 1], [2, 3]]; found {})",
         mesh_.ndim() > 0 ? mesh_.axes()[0].name : "tp", describe(item));
}

const Partition& Groups::along(const std::vector<int>& axes) {
  if (const auto known = by_axes_.find(axes); known != by_axes_.end()) return known->second;
  Partition made;
  std::vector<int> offsets = {0};
  for (const int axis : axes) {
    const std::string& name = mesh_.axes()[axis].name;
    if (std::count(axes.begin(), axes.end(), axis) > 1) refuse("the group names the axis '{}' twice", name);
    made.name += (made.name.empty() ? "" : ", ") + name;
    std::vector<int> finer;
    for (const int offset : offsets) {
      for (int position = 0; position < mesh_.size(axis); ++position)
        finer.push_back(offset + position * mesh_.stride(axis));
    }
    offsets = std::move(finer);
  }
  for (int first = 0; first < mesh_.size(); ++first) {
    if (made.group_of.contains(first)) continue;
    std::vector<int> members = offsets;
    for (int& member : members) made.group_of[member += first] = static_cast<int>(made.groups.size());
    made.groups.emplace_back(std::move(members));
  }
  return by_axes_.emplace(axes, std::move(made)).first->second;
}

Partition Groups::listed(const List& lists) const {
  Partition made{.groups = {}, .group_of = {}, .name = "the listed ranks"};
  for (const Item& list : lists.items) {
    if (!list.list) refuse("each group must be a list of ranks, not {}", describe(list));
    std::vector<int> members;
    for (const Item& item : list.list->items) {
      const int64_t rank = integer_of(item, "a rank");
      if (rank < 0 || rank >= mesh_.size())
        refuse("there is no rank {}; the mesh has ranks 0 to {}", rank, mesh_.size() - 1);
      members.push_back(static_cast<int>(rank));
      if (!made.group_of.emplace(members.back(), static_cast<int>(made.groups.size())).second)
        refuse("the groups list rank {} twice", rank);
    }
    made.groups.emplace_back(std::move(members));
  }
  return made;
}

const Partition& Groups::partition(const Item* argument) {
  std::vector<int> axes;
  if (argument == nullptr || (argument->plain.is_none() && !argument->list && !argument->handle)) {
    axes.resize(static_cast<size_t>(mesh_.ndim()));
    std::iota(axes.begin(), axes.end(), 0);
  } else if (!argument->list || argument->list->items.empty()) {
    axes.push_back(axis_of(*argument));
  } else if (const List& list = *argument->list; list.items[0].list) {
    if (!list.groups) list.groups = std::make_shared<const Partition>(listed(list));
    return *list.groups;
  } else {
    for (const Item& item : list.items) axes.push_back(axis_of(item));
  }
  return along(axes);
}

const Group& Groups::group_of(int rank, const Item* argument) {
  const Partition& all = partition(argument);
  const auto found = all.group_of.find(rank);
  if (found == all.group_of.end()) refuse("rank {} makes the call, but is in none of its groups", rank);
  return all.groups[found->second];
}

const Item* builtin_argument(const Machine& machine, size_t parameter) {
  const int position = machine.instruction().arguments[parameter];
  return position < 0 ? nullptr : &machine.arguments()[position];
}

const Item* group_argument(const Machine& machine) {
  return builtin_argument(machine, machine.instruction().arguments.size() - 1);
}

GroupCall read_group_call(const Machine& machine, const Group& group, const Tensor& tensor) {
  using Kind = GroupCall::Kind;
  const auto integer = [&](size_t parameter, std::string_view what) {
    return integer_of(*builtin_argument(machine, parameter), what);
  };
  const auto reduction = [&] { return reduce_op_of(*builtin_argument(machine, 1)); };
  switch (machine.instruction().builtin) {
    case Builtin::all_reduce:
      return {Kind::all_reduce, group, tensor, reduction()};
    case Builtin::all_gather:
      return {.kind = Kind::all_gather, .group = group, .meta = tensor, .dim = integer(1, "the dim")};
    case Builtin::reduce_scatter:
      return {.kind = Kind::reduce_scatter,
              .group = group,
              .meta = tensor,
              .op = reduction(),
              .dim = integer(2, "the dim")};
    case Builtin::all_to_all:
      return {.kind = Kind::all_to_all,
              .group = group,
              .meta = tensor,
              .dim = integer(1, "split_dim"),
              .concat_dim = integer(2, "concat_dim")};
    case Builtin::broadcast:
      return {.kind = Kind::broadcast, .group = group, .meta = tensor, .peer = integer(1, "the root")};
    case Builtin::shift:
      return {.kind = Kind::shift, .group = group, .meta = tensor, .peer = integer(1, "the offset")};
    case Builtin::send:
      return {.kind = Kind::send, .group = group, .meta = tensor, .peer = integer(1, "the destination")};
    case Builtin::recv: {
      const Item& dtype = *builtin_argument(machine, 1);
      if (dtype.plain.kind() != Value::Kind::dtype)
        refuse("the dtype must be one such as torch.float32, not {}", describe(dtype));
      const int64_t source = integer(2, "the source");
      if (source < 0)
        refuse("the source {} is outside the group {}, whose members count from 0", source, to_string(group));
      const Tensor meta = Tensor::meta(shape_of(*builtin_argument(machine, 0)), dtype.plain.dtype());
      return {.kind = Kind::recv, .group = group, .meta = meta, .peer = source};
    }
    default:
      return {Kind::barrier, group};
  }
}

}  // namespace shardsim::by_hand
