#include "collectives/execution.hpp"

#include <algorithm>
#include <cstring>

#include "tensor/layout.hpp"
#include "tensor/parallel.hpp"

namespace shardsim {
namespace {

using Channels = std::vector<Schedule::Channel>;

/// Which of a stretch's two positions applies: that in an input or that in an output.
using Side = int64_t Stretch::*;
constexpr Side kInput = &Stretch::source;
constexpr Side kOutput = &Stretch::target;

/// The share of every slice that one round of a reduction takes.
struct Round {
  int64_t index = 0;
  int64_t count = 1;

  Slice of(const Slice& slice) const {
    if (count == 1) return slice;
    const IndexRange share = chunk(slice.size(), count, index);
    return {slice.block, slice.begin + share.start, slice.begin + share.start + share.length};
  }
};

class Execution {
 public:
  Execution(const Schedule& schedule, const Hosting& hosting, Transport& transport, Tensors inputs)
      : schedule_(schedule),
        hosting_(hosting),
        transport_(transport),
        item_(item_size(schedule.dtype)),
        inputs_(std::move(inputs)) {}

  Tensors run() {
    prepare_inputs();
    allocate_outputs();
    copy_locally();
    if (hosting_.processes == 1) {
      reduce_locally();
    } else if (schedule_.contributors.size() == 1) {
      deliver(schedule_.sends, kInput, {});
    } else {
      for (Round round{.count = schedule_.rounds}; round.index < round.count; ++round.index) {
        reduce_with_others(round);
        deliver(schedule_.results_out, kOutput, round);
      }
    }
    for (size_t i = 0; i < inputs_.size(); ++i) inputs_[i] = outputs_[schedule_.results[i]];
    return std::move(inputs_);
  }

 private:
  /// Makes the inputs that are read dense. Of replicas, that is often only one.
  void prepare_inputs() {
    const auto prepare = [&](int input) {
      if (!inputs_[input].is_contiguous()) inputs_[input] = inputs_[input].contiguous();
    };
    if (schedule_.contributors.size() > 1) {
      for (int input = 0; input < std::ssize(inputs_); ++input) prepare(input);
    }
    for (const Schedule::Copy& copy : schedule_.copies) prepare(copy.input);
    for (const Schedule::Output& output : schedule_.outputs) {
      if (output.viewed_input >= 0) prepare(output.viewed_input);
    }
    for (const Schedule::Channel& channel : schedule_.sends) {
      for (const Schedule::Part& part : channel.parts) prepare(part.tensor);
    }
  }

  void allocate_outputs() {
    outputs_.resize(schedule_.outputs.size());
    for (const int result : schedule_.results) {
      Tensor& tensor = outputs_[result];
      if (tensor.defined()) continue;
      const Schedule::Output& output = schedule_.outputs[result];
      if (output.viewed_input >= 0) {
        tensor = inputs_[output.viewed_input].as_strided(output.shape, contiguous_strides(output.shape), output.offset);
      } else if (output.padded) {
        tensor = Tensor::full(output.shape, schedule_.identity, schedule_.dtype);
      } else {
        tensor = Tensor::empty(output.shape, schedule_.dtype);
      }
      output_elements_ += tensor.numel();
    }
  }

  std::byte* data(Side side, int tensor) const { return (side == kInput ? inputs_ : outputs_)[tensor].data(); }

  void copy_locally() {
    if (schedule_.copies.empty()) return;
    parallel_for(std::ssize(schedule_.copies), output_elements_, [&](int64_t index) {
      const Schedule::Copy& copy = schedule_.copies[index];
      const std::byte* input = data(kInput, copy.input);
      std::byte* output = data(kOutput, copy.output);
      schedule_.blocks.for_each_stretch(copy.slice, [&](const Stretch& stretch) {
        std::memcpy(output + stretch.target * item_, input + stretch.source * item_, stretch.length * item_);
      });
    });
  }

  void reduce_locally() {
    if (schedule_.reductions.empty()) return;
    const int64_t rounds = schedule_.rounds;
    const int64_t elements = output_elements_ * std::ssize(schedule_.contributors);
    parallel_for(std::ssize(schedule_.reductions) * rounds, elements, [&](int64_t task) {
      reduce(schedule_.reductions[task / rounds], {task % rounds, rounds});
    });
  }

  void reduce_with_others(const Round& round) {
    pack(schedule_.contributions_out, kInput, round);
    for (const Schedule::Channel& channel : schedule_.contributions_in) {
      incoming_.push_back({channel.process, allocate_buffer(channel, round)});
    }
    transport_.exchange(outgoing_, incoming_);
    for (const Schedule::Reduce& reduction : schedule_.reductions) reduce(reduction, round);
    release_messages();
  }

  /// Takes the next `bytes` of the message from `process`.
  const std::byte* consume(int process, int64_t bytes) {
    const auto message =
        std::lower_bound(incoming_.begin(), incoming_.end(), process,
                         [](const Transport::Incoming& other, int wanted) { return other.process < wanted; });
    const std::byte* start = message->bytes.data();
    message->bytes = message->bytes.subspan(bytes);
    return start;
  }

  void reduce(const Schedule::Reduce& reduction, const Round& round) {
    const Slice slice = round.of(reduction.result.slice);
    if (slice.size() == 0) return;
    const int first_hosted = hosting_.first_rank(transport_.process());
    const int end_hosted = hosting_.first_rank(transport_.process() + 1);

    // Hosted contributions are read where they lie; the others come packed. The hosted ones are neighbours.
    std::vector<const std::byte*> cursors;
    cursors.reserve(schedule_.contributors.size());
    size_t first_local = 0;
    size_t end_local = 0;
    for (const int offset : schedule_.contributors) {
      const int rank = reduction.first_contributor + offset;
      const bool hosted = rank >= first_hosted && rank < end_hosted;
      cursors.push_back(hosted ? data(kInput, schedule_.input_of(rank))
                               : consume(hosting_.process_of(rank), slice.size() * item_));
      if (rank < first_hosted) first_local = cursors.size();
      if (rank < end_hosted) end_local = cursors.size();
    }

    std::byte* output = data(kOutput, reduction.result.tensor);
    Stretch previous;
    schedule_.blocks.for_each_stretch(slice, [&](const Stretch& stretch) {
      for (size_t i = 0; i < cursors.size(); ++i) {
        const bool local = i >= first_local && i < end_local;
        cursors[i] += (local ? stretch.source - previous.source : previous.length) * item_;
      }
      schedule_.reducer.reduce(cursors, stretch.length, output + stretch.target * item_);
      previous = stretch;
    });
  }

  /// Sends `sends` and writes what arrives to the outputs.
  void deliver(const Channels& sends, Side side, const Round& round) {
    if (sends.empty() && schedule_.receives.empty()) return;
    pack(sends, side, round);
    std::vector<size_t> buffered;
    for (const Schedule::Channel& channel : schedule_.receives) {
      std::span<std::byte> bytes = in_place(channel, kOutput, round);
      if (bytes.empty()) {
        buffered.push_back(incoming_.size());
        bytes = allocate_buffer(channel, round);
      }
      incoming_.push_back({channel.process, bytes});
    }
    transport_.exchange(outgoing_, incoming_);
    for (const size_t index : buffered) {
      const std::byte* next = incoming_[index].bytes.data();
      for_each_span(schedule_.receives[index], kOutput, round, [&](std::byte* place, int64_t bytes) {
        std::memcpy(place, next, bytes);
        next += bytes;
      });
    }
    release_messages();
  }

  void pack(const Channels& channels, Side side, const Round& round) {
    for (const Schedule::Channel& channel : channels) {
      std::span<std::byte> message = in_place(channel, side, round);
      if (message.empty()) {
        message = allocate_buffer(channel, round);
        std::byte* next = message.data();
        for_each_span(channel, side, round, [&](const std::byte* place, int64_t bytes) {
          std::memcpy(next, place, bytes);
          next += bytes;
        });
      }
      outgoing_.push_back({channel.process, message});
    }
  }

  template <class Visit>
  void for_each_span(const Schedule::Channel& channel, Side side, const Round& round, const Visit& visit) const {
    for (const Schedule::Part& part : channel.parts) {
      std::byte* start = data(side, part.tensor);
      schedule_.blocks.for_each_stretch(round.of(part.slice), [&](const Stretch& stretch) {
        visit(start + stretch.*side * item_, stretch.length * item_);
      });
    }
  }

  /// A channel's message where it lies in a tensor without gaps, and so needs no buffer; else nothing.
  std::span<std::byte> in_place(const Schedule::Channel& channel, Side side, const Round& round) const {
    const Slice slice = round.of(channel.parts.front().slice);
    if (channel.parts.size() > 1 || slice.size() == 0) return {};
    const int64_t start = schedule_.blocks.as_one_stretch(slice).*side;
    if (start < 0) return {};
    return {data(side, channel.parts.front().tensor) + start * item_, static_cast<size_t>(slice.size() * item_)};
  }

  std::span<std::byte> allocate_buffer(const Schedule::Channel& channel, const Round& round) {
    size_t bytes = 0;
    for (const Schedule::Part& part : channel.parts) bytes += round.of(part.slice).size() * item_;
    return {buffers_.emplace_back(std::make_unique_for_overwrite<std::byte[]>(bytes)).get(), bytes};
  }

  void release_messages() {
    outgoing_.clear();
    incoming_.clear();
    buffers_.clear();
  }

  const Schedule& schedule_;
  const Hosting& hosting_;
  Transport& transport_;
  const int64_t item_;
  Tensors inputs_;
  Tensors outputs_;
  int64_t output_elements_ = 0;
  std::vector<Transport::Outgoing> outgoing_;
  /// In ascending order of process.
  std::vector<Transport::Incoming> incoming_;
  std::vector<std::unique_ptr<std::byte[]>> buffers_;
};

}  // namespace

Tensors execute(const Schedule& schedule, const Hosting& hosting, Transport& transport, Tensors pieces) {
  if (schedule.in_place) return pieces;
  return Execution(schedule, hosting, transport, std::move(pieces)).run();
}

}  // namespace shardsim
