#include "collectives/group_exchange.hpp"

#include <algorithm>
#include <cstring>
#include <map>
#include <numeric>
#include <utility>

#include "collectives/reduce.hpp"
#include "tensor/parallel.hpp"

namespace shardsim {
namespace {

using enum GroupCall::Kind;

size_t shifted(size_t position, int64_t offset, size_t members) {
  const auto count = static_cast<int64_t>(members);
  return static_cast<size_t>((static_cast<int64_t>(position) + offset % count + count) % count);
}

/// Brings to each process the inputs that its ranks' results are made of, one message between any two processes.
class Delivery {
 public:
  Delivery(Transport& transport, const Hosting& hosting) : transport_(transport), hosting_(hosting) {}

  void add(Participants& match) {
    const GroupCall& call = *match[0].call;
    if (call.kind == barrier) return;
    if (call.kind == send) return route(match[0], host(match[1]));
    if (call.kind == shift) {
      for (size_t i = 0; i < match.size(); ++i) route(match[i], host(match[shifted(i, call.peer, match.size())]));
      return;
    }
    std::vector<int> needers;
    for (size_t i = 0; i < match.size(); ++i) {
      const bool needs = (call.kind != reduce && call.kind != gather) || static_cast<int64_t>(i) == call.peer;
      if (needs) needers.push_back(host(match[i]));
    }
    std::sort(needers.begin(), needers.end());
    needers.erase(std::unique(needers.begin(), needers.end()), needers.end());
    for (size_t i = 0; i < match.size(); ++i) {
      if (!contributes(call, static_cast<int>(i))) continue;
      for (const int needer : needers) route(match[i], needer);
    }
  }

  void run() {
    Tensors buffers;
    std::vector<Transport::Outgoing> sends;
    std::vector<Transport::Incoming> receives;
    for (const auto& [process, parts] : outgoing_) {
      const Tensor& buffer = buffers.emplace_back(Tensor::zeros({total_bytes(parts)}, DType::uint8));
      std::byte* next = buffer.data();
      for (const Participant* part : parts) {
        std::memcpy(next, part->tensor.contiguous().data(), static_cast<size_t>(part->tensor.bytes()));
        next += padded_bytes(*part);
      }
      sends.push_back({process, {buffer.data(), static_cast<size_t>(buffer.bytes())}});
    }
    for (const auto& [process, parts] : incoming_) {
      const Tensor& buffer = buffers.emplace_back(Tensor::empty({total_bytes(parts)}, DType::uint8));
      std::byte* next = buffer.data();
      for (Participant* part : parts) {
        const Tensor& meta = part->call->meta;
        part->tensor =
            Tensor::borrow(next, buffer.storage(), meta.shape(), contiguous_strides(meta.shape()), meta.dtype());
        next += padded_bytes(*part);
      }
      receives.push_back({process, {buffer.data(), static_cast<size_t>(buffer.bytes())}});
    }
    transport_.exchange(sends, receives);
  }

 private:
  using Parts = std::vector<Participant*>;

  static int64_t padded_bytes(const Participant& part) {
    constexpr int64_t kAlignment = 16;
    return ceil_div(part.call->meta.bytes(), kAlignment) * kAlignment;
  }
  static int64_t total_bytes(const Parts& parts) {
    int64_t bytes = 0;
    for (const Participant* part : parts) bytes += padded_bytes(*part);
    return bytes;
  }

  int host(const Participant& participant) const { return hosting_.process_of(participant.rank); }

  void route(Participant& giver, int needer) {
    if (host(giver) == needer) return;
    const Tensor& meta = giver.call->meta;
    if (meta.numel() == 0) {
      giver.tensor = Tensor::empty(meta.shape(), meta.dtype());
    } else if (host(giver) == transport_.process()) {
      outgoing_[needer].push_back(&giver);
    } else if (needer == transport_.process()) {
      incoming_[host(giver)].push_back(&giver);
    }
  }

  Transport& transport_;
  const Hosting& hosting_;
  std::map<int, Parts> outgoing_;
  std::map<int, Parts> incoming_;
};

Tensor reduced(const Tensors& inputs, ReduceOp op) {
  Tensor total = Tensor::empty(inputs[0].shape(), inputs[0].dtype());
  std::vector<const std::byte*> starts;
  for (const Tensor& input : inputs) starts.push_back(input.data());
  constexpr Reduction kReductions[] = {Reduction::sum,     Reduction::avg,  Reduction::max, Reduction::min,
                                       Reduction::product, Reduction::band, Reduction::bor, Reduction::bxor};
  Reducer(kReductions[static_cast<size_t>(op)], total.dtype(), static_cast<int>(inputs.size()))
      .reduce(starts, total.numel(), total.data());
  return total;
}

/// Dense inputs of one shape, along a new first dim.
Tensor stacked(const Tensors& inputs) {
  const auto bytes = static_cast<size_t>(inputs[0].bytes());
  const Tensor stack = Tensor::empty({std::ssize(inputs), inputs[0].numel()}, inputs[0].dtype());
  for (size_t i = 0; bytes > 0 && i < inputs.size(); ++i)
    std::memcpy(stack.data() + i * bytes, inputs[i].data(), bytes);
  Shape shape = inputs[0].shape();
  shape.insert(shape.begin(), std::ssize(inputs));
  return stack.reshape(shape);
}

/// The tensors of a stack, joined along their `dim`.
Tensor joined(const Tensor& stack, int64_t dim) {
  Shape order(stack.shape().size());
  std::iota(order.begin(), order.end(), int64_t{0});
  std::rotate(order.begin(), order.begin() + 1, order.begin() + dim + 1);
  Shape shape(stack.shape().begin() + 1, stack.shape().end());
  shape[dim] *= stack.size(0);
  return stack.permute(order).contiguous().reshape(shape);
}

Tensor part_of(const Tensor& whole, int64_t dim, size_t position, size_t members) {
  const int64_t length = whole.size(dim) / static_cast<int64_t>(members);
  return whole.narrow(dim, static_cast<int64_t>(position) * length, length);
}

/// The results of one match for the ranks that this process hosts.
class Results {
 public:
  Results(Participants& match, const Hosting& hosting, int process) : match_(match), call_(*match[0].call) {
    for (size_t i = 0; i < match.size(); ++i) {
      const Tensor input = std::exchange(match[i].tensor, {});
      inputs_.push_back(input.defined() && !input.is_meta() ? input.contiguous() : Tensor());
      if (hosting.process_of(match[i].rank) == process) hosted_.push_back(i);
    }
  }

  void compute() {
    if (hosted_.empty() || call_.kind == barrier) return;
    const bool unequal = std::any_of(match_.begin(), match_.end(),
                                     [](const Participant& member) { return !member.call->send_splits.empty(); });
    if (unequal) return exchange_rows();
    for (const size_t position : hosted_) match_[position].tensor = result(position);
  }

 private:
  Tensor result(size_t position) {
    const size_t members = match_.size();
    const auto root = static_cast<size_t>(call_.peer);
    if (call_.kind == send) return position == 1 ? inputs_[0] : Tensor();
    if (call_.kind == shift) return inputs_[shifted(position, -(call_.peer % std::ssize(match_)), members)];
    if (call_.kind == broadcast) return inputs_[root];
    if (call_.kind == scatter) return part_of(inputs_[root], call_.dim, position, members).contiguous();
    if ((call_.kind == reduce || call_.kind == gather) && position != root) return {};
    if (!shared_.defined()) {
      shared_ = call_.kind == all_to_all                           ? stacked(inputs_)
                : call_.kind == all_gather || call_.kind == gather ? joined(stacked(inputs_), call_.dim)
                                                                   : reduced(inputs_, call_.op);
    }
    if (call_.kind == all_to_all) return joined(part_of(shared_, call_.dim + 1, position, members), call_.concat_dim);
    return call_.kind == reduce_scatter ? part_of(shared_, call_.dim, position, members).contiguous() : shared_;
  }

  void exchange_rows() {
    const Shape& shape = call_.meta.shape();
    const int64_t row_bytes = element_count(Shape(shape.begin() + 1, shape.end())) * item_size(call_.meta.dtype());
    std::vector<std::byte*> next(match_.size());
    for (const size_t position : hosted_) {
      const Tensor meta = result_meta(*match_[position].call, static_cast<int>(position));
      match_[position].tensor = Tensor::empty(meta.shape(), meta.dtype());
      next[position] = match_[position].tensor.data();
    }
    for (size_t giver = 0; giver < match_.size(); ++giver) {
      const std::byte* source = inputs_[giver].data();
      for (size_t taker = 0; taker < match_.size(); ++taker) {
        const int64_t bytes = rows_to(*match_[giver].call, static_cast<int>(taker)) * row_bytes;
        if (next[taker] != nullptr) next[taker] = std::copy_n(source, bytes, next[taker]);
        source += bytes;
      }
    }
  }

  Participants& match_;
  const GroupCall& call_;
  Tensors inputs_;
  std::vector<size_t> hosted_;
  /// What all members' results are taken from.
  Tensor shared_;
};

}  // namespace

void run_group_calls(std::span<Participants> matches, Transport& transport, const Hosting& hosting) {
  if (hosting.processes > 1) {
    Delivery delivery(transport, hosting);
    for (Participants& match : matches) delivery.add(match);
    delivery.run();
  }
  int64_t elements = 0;
  for (const Participants& match : matches) {
    if (match[0].call->meta.defined()) elements += match[0].call->meta.numel() * std::ssize(match);
  }
  const int process = transport.process();
  parallel_for(std::ssize(matches), elements, [&](int64_t i) { Results(matches[i], hosting, process).compute(); });
}

Tensor result_meta(const GroupCall& call, int position) {
  if (call.kind == send || call.kind == barrier) return {};
  if ((call.kind == reduce || call.kind == gather) && position != call.peer) return {};
  Shape shape = call.meta.shape();
  const int members = call.group.size();
  if (!call.receive_splits.empty()) {
    shape[0] = std::reduce(call.receive_splits.begin(), call.receive_splits.end());
  } else if (call.kind == all_gather || call.kind == gather) {
    shape[call.dim] *= members;
  } else if (call.kind == reduce_scatter || call.kind == scatter || call.kind == all_to_all) {
    shape[call.dim] /= members;
    if (call.kind == all_to_all) shape[call.concat_dim] *= members;
  }
  return Tensor::meta(shape, call.meta.dtype());
}

}  // namespace shardsim
