#include "collectives/group_call.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "tensor/error.hpp"
#include "tensor/random.hpp"

namespace shardsim {
namespace {

using enum GroupCall::Kind;

bool reduces(GroupCall::Kind kind) { return kind == all_reduce || kind == reduce_scatter || kind == reduce; }
bool has_root(GroupCall::Kind kind) { return kind == broadcast || kind == reduce || kind == gather || kind == scatter; }
bool splits(GroupCall::Kind kind) { return kind == reduce_scatter || kind == all_to_all || kind == scatter; }
bool has_dim(GroupCall::Kind kind) { return splits(kind) || kind == all_gather || kind == gather; }

int64_t checked_dim(int64_t dim, const Tensor& meta) {
  if (meta.ndim() == 0) refuse("the tensor has no dim {}, since it is 0-d; unsqueeze it first", dim);
  return wrap_dim(dim, meta.ndim());
}

void check_splits(const GroupCall& call) {
  if (call.kind != all_to_all || call.dim != 0 || call.concat_dim != 0)
    refuse("only an all_to_all along dim 0 takes unequal parts");
  for (const Shape* sizes : {&call.send_splits, &call.receive_splits}) {
    if (std::ssize(*sizes) != call.group.size())
      refuse("the splits {} need one size for each of {} members", to_string(*sizes), call.group.size());
    if (std::any_of(sizes->begin(), sizes->end(), [](int64_t size) { return size < 0 || size > INT32_MAX; }))
      refuse("the splits {} must be from 0 to {}", to_string(*sizes), INT32_MAX);
  }
  if (std::reduce(call.send_splits.begin(), call.send_splits.end()) != call.meta.size(0))
    refuse("the splits {} do not add up to the tensor's {} rows", to_string(call.send_splits), call.meta.size(0));
}

std::string describe_arguments(const GroupCall& call) {
  std::string text;
  const auto add = [&](const std::string& argument) { text += (text.empty() ? "(" : ", ") + argument; };
  if (reduces(call.kind)) add(std::string(to_string(call.op)));
  if (has_root(call.kind)) add(fmt::format("root {}", call.peer));
  if (call.kind == shift) add(fmt::format("by {}", call.peer));
  if (!call.send_splits.empty()) {
    add(fmt::format("sending {}, receiving {}", to_string(call.send_splits), to_string(call.receive_splits)));
  } else if (call.kind == all_to_all) {
    add(fmt::format("dim {} to dim {}", call.dim, call.concat_dim));
  } else if (has_dim(call.kind)) {
    add(fmt::format("dim {}", call.dim));
  }
  if (call.tag != 0) add(fmt::format("tag {}", call.tag));
  return text.empty() ? text : text + ")";
}

}  // namespace

std::string_view to_string(GroupCall::Kind kind) {
  constexpr std::array<std::string_view, 12> kNames = {"all_reduce", "all_gather", "reduce_scatter", "all_to_all",
                                                       "broadcast",  "shift",      "reduce",         "gather",
                                                       "scatter",    "send",       "recv",           "barrier"};
  return kNames.at(static_cast<size_t>(kind));
}

std::string_view to_string(ReduceOp op) {
  constexpr std::array<std::string_view, 8> kNames = {"sum",     "avg",         "max",        "min",
                                                      "product", "bitwise and", "bitwise or", "bitwise xor"};
  return kNames.at(static_cast<size_t>(op));
}

std::optional<ReduceOp> parse_reduce_op(std::string_view name) {
  for (const ReduceOp op : {ReduceOp::sum, ReduceOp::avg, ReduceOp::max, ReduceOp::min, ReduceOp::product}) {
    if (to_string(op) == name) return op;
  }
  return std::nullopt;
}

std::string describe(const GroupCall& call) {
  std::string text = std::string(to_string(call.kind)) + describe_arguments(call);
  if (call.meta.defined()) text += " of " + describe(call.meta);
  if (call.is_point_to_point()) {
    text += call.kind == send ? " to " : " from ";
    text += call.peer < 0 ? "any rank" : fmt::format("rank {}", call.group.rank(static_cast<int>(call.peer)));
  }
  return fmt::format("{} in group {}", text, to_string(call.group));
}

GroupCall checked(GroupCall call, int rank) {
  const int members = call.group.size();
  if (call.group.position_of(rank) < 0) refuse("rank {} is not in the group {}", rank, to_string(call.group));
  if (call.kind == barrier) return call;
  if (!call.meta.defined()) refuse("it needs a tensor");
  if (!call.meta.is_meta()) call.meta = call.meta.as_meta();
  const bool from_any = call.kind == recv && call.peer == GroupCall::kAnySource;
  if ((has_root(call.kind) || call.is_point_to_point()) && !from_any && (call.peer < 0 || call.peer >= members)) {
    refuse("the {} {} is outside the group {}, whose members count from 0 to {}",
           has_root(call.kind) ? "root"
           : call.kind == send ? "destination"
                               : "source",
           call.peer, to_string(call.group), members - 1);
  }
  if (reduces(call.kind) && call.op > ReduceOp::avg && is_complex(call.meta.dtype()))
    refuse("complex tensors have only a sum and an average, no {}", to_string(call.op));
  if (reduces(call.kind) && call.op >= ReduceOp::bit_and && is_floating(call.meta.dtype()))
    refuse("a {} needs integers, not {}", to_string(call.op), to_string(call.meta.dtype()));
  if (has_dim(call.kind)) call.dim = checked_dim(call.dim, call.meta);
  if (call.kind == all_to_all) call.concat_dim = checked_dim(call.concat_dim, call.meta);
  if (!call.send_splits.empty() || !call.receive_splits.empty()) {
    check_splits(call);
  } else if (splits(call.kind) && call.meta.size(call.dim) % members != 0) {
    refuse("dim {} of {} does not divide into {} equal parts", call.dim, describe(call.meta), members);
  }
  return call;
}

uint64_t agreement_hash(const GroupCall& call) {
  uint64_t hash = mix(call.signature, static_cast<uint64_t>(call.kind == recv ? send : call.kind));
  const auto add = [&](auto part) { hash = mix(hash, static_cast<uint64_t>(part)); };
  if (reduces(call.kind)) add(call.op);
  if (has_root(call.kind) || call.kind == shift) add(call.peer);
  if (has_dim(call.kind)) add(call.dim);
  if (call.kind == all_to_all) add(call.concat_dim);
  if (!call.meta.defined()) return hash;
  add(call.meta.dtype());
  for (int dim = 0; dim < call.meta.ndim(); ++dim) add(dim == 0 && exchanges_rows(call) ? 0 : call.meta.shape()[dim]);
  return hash;
}

bool exchanges_rows(const GroupCall& call) { return call.kind == all_to_all && call.dim == 0 && call.concat_dim == 0; }

int64_t rows_to(const GroupCall& call, int position) {
  return call.send_splits.empty() ? call.meta.shape()[0] / call.group.size() : call.send_splits[position];
}

int64_t rows_from(const GroupCall& call, int position) {
  return call.receive_splits.empty() ? call.meta.shape()[0] / call.group.size() : call.receive_splits[position];
}

bool contributes(const GroupCall& call, int position) {
  if (call.kind == broadcast || call.kind == scatter) return position == call.peer;
  return call.kind != recv && call.kind != barrier;
}

int64_t traffic_share(const GroupCall& call, int position) {
  if (call.kind == recv || call.kind == barrier) return 0;
  const int64_t members = call.group.size();
  const int64_t bytes = call.meta.bytes();
  if (has_root(call.kind)) return position == call.peer ? 0 : call.kind == scatter ? bytes / members : bytes;
  if (call.kind == all_reduce) return position == 0 ? 0 : 2 * bytes;
  if (call.kind == all_gather) return (members - 1) * bytes;
  if (call.kind == shift) return call.peer % members == 0 ? 0 : bytes;
  if (call.kind == send) return bytes;
  if (bytes == 0) return 0;
  return call.send_splits.empty() ? bytes - bytes / members
                                  : bytes - bytes / call.meta.size(0) * call.send_splits[position];
}

}  // namespace shardsim
