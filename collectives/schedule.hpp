#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "collectives/blocks.hpp"
#include "collectives/hosting.hpp"
#include "collectives/reduce.hpp"

namespace shardsim {

/// One process's share of a move: which slices it copies, sends, receives and reduces.
///
/// An *input* is the piece of a hosted rank, numbered by its place in the list of ranks. An *output* is a
/// result that one or more hosted ranks share.
struct Schedule {
  Schedule(const Move& move, const Hosting& hosting, int process, std::span<const int> ranks);

  /// A slice of an input or of an output.
  struct Part {
    Slice slice;
    int tensor = 0;
  };
  /// All that passes between this process and another in one phase, in an order that both know.
  struct Channel {
    int process = 0;
    std::vector<Part> parts;
  };
  struct Copy {
    Slice slice;
    int input = 0;
    int output = 0;
  };
  struct Reduce {
    Part result;
    /// The rank of the first contribution; the others follow at `contributors`.
    int first_contributor = 0;
  };
  struct Output {
    Shape shape;
    /// Whether some elements keep the identity of the target's reduction.
    bool padded = false;
    /// If not negative, the output is a view of this input that starts at `offset`.
    int viewed_input = -1;
    int64_t offset = 0;
  };

  /// The input of a hosted rank.
  int input_of(int rank) const { return inputs[rank - first_rank]; }

  Blocks blocks;
  Reducer reducer;
  DType dtype;
  Scalar identity;
  /// Whether every rank keeps the elements that it has.
  bool in_place;

  int first_rank = 0;
  std::vector<int> inputs;
  std::vector<Shape> input_shapes;
  std::vector<Output> outputs;
  /// For each input's rank, the output that it ends with.
  std::vector<int> results;

  std::vector<Copy> copies;
  /// Parts of inputs that others need as they are, and parts of outputs that come from others.
  std::vector<Channel> sends;
  std::vector<Channel> receives;

  std::vector<int> contributors;
  std::vector<Reduce> reductions;
  /// Parts of inputs that others reduce; and what others contribute here, in the order of `reductions`.
  std::vector<Channel> contributions_out;
  std::vector<Channel> contributions_in;
  /// Parts of outputs that were reduced here and that others need.
  std::vector<Channel> results_out;
  /// Every slice is reduced in this many rounds, which bounds the buffers. All processes agree on it.
  int64_t rounds = 1;

  /// What the hosted ranks receive from other ranks, wherever those are hosted.
  int64_t bytes_received = 0;
};

}  // namespace shardsim
