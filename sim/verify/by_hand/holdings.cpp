#include "sim/verify/by_hand/holdings.hpp"

#include <algorithm>

namespace shardsim::by_hand {
namespace {

/// One rank's.
struct Holding {
  int line = -1;
  Tensor piece = {};
  /// Of a distributed tensor.
  int ref = -1;
  std::optional<DType> number = {};
};

Holding holding_of(Driver& driver, int rank, int variable) {
  const auto& [item, line] = driver.machine(rank).variable(variable);
  if (item.plain.is_number()) {
    const Scalar& number = item.plain.number();
    const bool keeps_precision = number.is_floating() == is_floating(item.precision);
    return {line, Tensor::full({}, number, number.dtype()), -1, keeps_precision ? item.precision : number.dtype()};
  }
  const HandlePtr& tensor = item.tensor();
  if (!tensor) return {line};
  if (!tensor->is_distributed()) return {line, driver.local_ops().value(*tensor)};
  return {line, driver.dispatcher().held(tensor->ref).pieces[rank - driver.first_rank()], tensor->ref.id};
}

/// `refs` holds the distributed tensor of each rank that has a piece, or -1 for a local one.
void find_whole(Holdings& holdings, const std::vector<int>& refs, Dispatcher& dispatcher, Judge& judge) {
  if (refs.empty() || std::count(refs.begin(), refs.end(), -1) > 0) return;
  const DistributedTensor& first = dispatcher.held({refs[0]});
  if (std::count(refs.begin(), refs.end(), refs[0]) == std::ssize(refs)) {
    holdings.spec = first.spec;
    holdings.whole = judge.value(first.id);
    return;
  }
  const auto lies_alike = [&](int ref) { return hash_spec(dispatcher.held({ref}).spec) == hash_spec(first.spec); };
  if (refs.size() < holdings.pieces.size() || !std::all_of(refs.begin(), refs.end(), lies_alike)) return;
  read_as(first.spec, holdings);
}

}  // namespace

int Holdings::last_line(const std::vector<int>& ranks) const {
  int last = 0;
  for (const int rank : ranks) last = std::max(last, lines[rank]);
  return last > 0 ? last : std::max(0, *std::max_element(lines.begin(), lines.end()));
}

void read_as(const TensorSpec& spec, Holdings& holdings) {
  if (std::optional<Failure> failure = check_pieces(spec, holdings.pieces)) {
    failure->line = holdings.last_line(failure->ranks);
    failure->details.emplace_back("tensor", holdings.name);
    throw RunFailed(std::move(*failure));
  }
  holdings.spec = spec;
  holdings.whole = assemble(spec, holdings.pieces).value;
}

Bytes pack_holdings(Driver& driver, const HandProgram& program, const std::vector<std::string>& names) {
  WireWriter wire;
  for (const std::string& name : names) {
    const int variable = program.variable(name);
    wire.integer(driver.hosted_ranks());
    Tensor previous;
    for (int i = 0; i < driver.hosted_ranks(); ++i) {
      const Holding held = holding_of(driver, driver.first_rank() + i, variable);
      wire.integer(held.line);
      wire.integer(held.ref);
      wire.integer(held.number ? static_cast<int64_t>(*held.number) : -1);
      // Neighbours that got one collective's result share it.
      const bool repeats = previous.defined() && held.piece.defined() && held.piece.data() == previous.data() &&
                           identical(held.piece, previous);
      wire.integer(repeats ? 1 : 0);
      if (!repeats) wire.tensor(held.piece);
      previous = held.piece;
    }
  }
  return wire.take();
}

std::vector<Holdings> read_holdings(Driver& driver, const HandProgram& program, const std::vector<std::string>& names,
                                    const std::vector<Bytes>& messages, Judge& judge) {
  std::vector<WireReader> wires;
  for (size_t process = 1; process < messages.size(); ++process) wires.emplace_back(messages[process]);
  std::vector<Holdings> all;
  for (const std::string& name : names) {
    Holdings& holdings = all.emplace_back(Holdings{name});
    std::vector<int> refs;
    const auto add = [&](const Holding& held) {
      holdings.lines.push_back(held.line);
      holdings.pieces.push_back(held.piece);
      if (held.piece.defined()) refs.push_back(held.ref);
      if (held.number) holdings.number = held.number;
    };
    const int variable = program.variable(name);
    for (int rank = 0; rank < driver.hosted_ranks(); ++rank) add(holding_of(driver, rank, variable));
    const auto& [item, line] = driver.machine(0).variable(variable);
    holdings.is_none = line > 0 && !item.handle && !item.list && item.plain.is_none();
    for (WireReader& wire : wires) {
      for (int64_t count = wire.integer(); count > 0; --count) {
        Holding held{.line = static_cast<int>(wire.integer()), .ref = static_cast<int>(wire.integer())};
        if (const int64_t dtype = wire.integer(); dtype >= 0) held.number = static_cast<DType>(dtype);
        held.piece = wire.integer() != 0 ? holdings.pieces.back() : wire.tensor();
        add(held);
      }
    }
    find_whole(holdings, refs, driver.dispatcher(), judge);
  }
  return all;
}

}  // namespace shardsim::by_hand
