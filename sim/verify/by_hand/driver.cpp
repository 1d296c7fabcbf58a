// The rounds in which a process's ranks run. Their calls are in calls.cpp.

#include "sim/verify/by_hand/driver.hpp"

#include <algorithm>
#include <numeric>

#include "sim/scenario/node.hpp"
#include "sim/verify/rank_inputs.hpp"

namespace shardsim::by_hand {
namespace {

void add_traffic(int64_t& total, int64_t bytes) {
  constexpr int64_t kMaxTraffic = int64_t{1} << 62;
  if (bytes > kMaxTraffic - total) throw LimitExceeded("the traffic is past the limit of 2^62 bytes");
  total += bytes;
}

}  // namespace

uint64_t random_key_of(uint64_t seed, const Machine& machine) { return mix(~seed, machine.visit_hash()); }

Driver::Driver(const Scenario& scenario, Runtime& runtime, Cohort* cohort, Transport& team, Options options)
    : scenario_(scenario),
      program_(*scenario.by_hand),
      options_(std::move(options)),
      observer_(runtime.observer),
      board_(team, scenario.mesh.size(), cohort != nullptr),
      first_rank_(board_.hosting().first_rank(team.process())),
      hosted_(static_cast<size_t>(board_.hosting().rank_count(team.process()))),
      loaded_(program_, options_.kept),
      groups_(scenario.mesh),
      local_(runtime.propagator.registry(), cohort != nullptr ? PlainTracer::Mode::values : PlainTracer::Mode::metadata,
             program_, options_.check_memory),
      shared_(loaded_, runtime, cohort, team.processes(), options_.judge),
      accounts_(hosted_.size()),
      finished_(std::make_shared<const CallOrigin>(CallOrigin{.activity = "has finished its program"})) {
  std::iota(hosted_.begin(), hosted_.end(), first_rank_);
  for (const Line& line : program_.lines)
    line_origins_.push_back(std::make_shared<const CallOrigin>(CallOrigin{.line = line.number}));
  options_.check_memory(std::ssize(hosted_) * std::ssize(program_.variables) * int64_t{sizeof(Machine::Variable)});
  ranks_.reserve(hosted_.size());
  for (const int index : hosted_) runnable_.push_back(&ranks_.emplace_back(Rank{index, Machine(loaded_)}));
}

void Driver::make_inputs() {
  const std::vector<Item> inputs = shared_.add_inputs(scenario_, options_.seed);
  const int rank_variable = program_.variable("rank");
  for (Rank& rank : ranks_) {
    if (rank_variable >= 0) rank.machine.bind(rank_variable, {rank.index});
    for (int input = 0; input < std::ssize(inputs); ++input) rank.machine.bind(input, inputs[input]);
  }
}

void Driver::run() {
  Random order(mix(options_.schedule.value_or(0), static_cast<uint64_t>(first_rank_)));
  for (bool standstill = false; !standstill;) {
    std::vector<Rank*> turn = std::exchange(runnable_, {});
    std::sort(turn.begin(), turn.end());
    const std::vector<int64_t> shuffled = options_.schedule ? order.permutation(std::ssize(turn)) : Shape();
    for (size_t i = 0; i < turn.size() && !error_; ++i) advance(*turn[shuffled.empty() ? i : shuffled[i]]);

    Switchboard::Round round = board_.round(news());
    read_news(round.notes);
    complete(round.completions);
    shared_.serve([&](const SharedTensors::Outcome& outcome) {
      if (options_.on_shared_call)
        options_.on_shared_call(program_.lines[program_.code[outcome.request.position].line], outcome);
    });
    for (Rank* rank : std::exchange(asking_, {})) runnable_.push_back(rank);
    standstill = round.standstill;
  }
  // An error is the cause of the others' wait.
  if (!causes_.empty()) throw RunFailed(first_cause(std::move(causes_)));
  if (std::optional<Divergence> divergence = board_.arbiter().diagnose())
    throw RunFailed(std::move(divergence->failure));
  shared_.refresh_views();
}

void Driver::advance(Rank& rank) {
  Machine& machine = rank.machine;
  rank.state = Rank::State::running;
  local_.charge_to(&accounts_[rank.index - first_rank_]);
  try {
    while (rank.state == Rank::State::running) {
      if (const Instruction* instruction = machine.advance()) {
        step(rank, *instruction);
      } else {
        rank.state = Rank::State::ended;
        board_.rest(rank.index, finished_);
      }
    }
  } catch (const Refusal& refusal) {
    needed_values_ |= dynamic_cast<const DataDependent*>(&refusal) != nullptr;
    const Instruction& at = machine.instruction();
    const std::string function = at.kind > Instruction::Kind::op ? at.name + ": " : "";
    stop(rank, {FailureKind::refused, machine.line().number, {rank.index}, function + refusal.what()});
  } catch (const InvalidInput& error) {
    error_ = std::make_exception_ptr(InvalidAt(
        machine.line().file_line, fmt::format("{}: {}", program_.describe_line(machine.line().number), error.what())));
  } catch (...) {
    error_ = std::current_exception();
  }
}

void Driver::step(Rank& rank, const Instruction& instruction) {
  switch (instruction.kind) {
    case Instruction::Kind::begin_line:
      if (observer_ != nullptr) observer_->reached(hosted_, {.line = rank.machine.line().number});
      return simulate_faults(rank, true);
    case Instruction::Kind::end_statement:
      if (options_.on_statement) options_.on_statement(rank.index, rank.machine);
      return simulate_faults(rank, false);
    case Instruction::Kind::op:
      return call_op(rank);
    default:
      return call_builtin(rank);
  }
}

void Driver::simulate_faults(Rank& rank, bool at_start) {
  const Line& line = rank.machine.line();
  for (const Fault& fault : scenario_.faults) {
    if (fault.rank != rank.index || fault.line != line.number || at_start == (fault.kind == Fault::Kind::corrupt) ||
        dispatcher().executor().cohort() == nullptr)
      continue;
    if (at_start) return stop(rank, simulated_stop(fault));
    const std::vector<std::string>& targets = line.statement.targets;
    const HandlePtr tensor =
        targets.empty() ? nullptr : rank.machine.variable(program_.variable(targets[0])).item.tensor();
    if (!tensor || tensor->is_distributed()) reject("a 'corrupt' fault needs a line that binds a local tensor");
    if (const Tensor value = local_.value(*tensor); value.numel() > 0) local_.overwrite(*tensor, corrupted(value, {}));
  }
}

void Driver::stop(Rank& rank, Failure cause) {
  rank.state = Rank::State::ended;
  board_.rest(rank.index, finished_);
  new_causes_.push_back(std::move(cause));
}

int64_t Driver::take_peak_bytes(int rank) {
  Account& account = accounts_[rank - first_rank_];
  return std::exchange(account.peak_bytes, account.live_bytes);
}

Driver::BoundTensors Driver::bound_tensors(const Machine& machine) {
  BoundTensors bound;
  for (const std::string& name : machine.line().statement.targets) {
    const HandlePtr& tensor = machine.variable(program_.variable(name)).item.tensor();
    if (tensor && tensor->is_distributed()) bound.distributed.emplace_back(name, dispatcher().held(tensor->ref).spec);
    if (tensor && !tensor->is_distributed()) bound.local.emplace_back(name, local_.value(*tensor).as_meta());
  }
  return bound;
}

Bytes Driver::news() {
  WireWriter wire;
  wire.text(error_ ? message_of(error_) : "");
  wire.integer(new_causes_.empty() ? 0 : 1);
  if (!new_causes_.empty()) wire.failure(first_cause(std::exchange(new_causes_, {})));
  wire.integer(collectives_);
  wire.integer(std::ssize(new_traffic_));
  for (const auto& [position, bytes] : std::exchange(new_traffic_, {})) {
    wire.integer(position);
    wire.integer(bytes);
  }
  shared_.write_news(wire);
  return wire.take();
}

void Driver::read_news(const std::vector<Bytes>& notes) {
  if (error_) std::rethrow_exception(error_);
  for (const Bytes& note : notes) {
    WireReader wire(note);
    if (const std::string error = wire.text(); !error.empty()) throw InvalidInput(error);
    if (wire.integer() != 0) causes_.push_back(wire.failure());
    collectives_ = std::max(collectives_, wire.integer());
    for (int64_t count = wire.integer(); count > 0; --count) {
      CallTally& tally = tallies_[static_cast<int>(wire.integer())];
      const int64_t bytes = wire.integer();
      add_traffic(tally.call.cost.traffic, bytes);
      add_traffic(traffic_, bytes);
    }
    shared_.read_news(wire);
  }
}

void Driver::complete(std::vector<Switchboard::Completion>& completions) {
  for (Switchboard::Completion& done : completions) {
    Rank& rank = ranks_[done.rank - first_rank_];
    runnable_.push_back(&rank);
    rank.may_write = rank.state == Rank::State::writing;
    if (rank.state != Rank::State::calling) continue;
    if (done.traffic > 0) add_traffic(new_traffic_[rank.machine.position()], done.traffic);
    local_.charge_to(&accounts_[done.rank - first_rank_]);
    rank.machine.answer(done.result.defined() ? local_.add(std::move(done.result), rank.sharers) : Item());
  }
  if (completions.empty() || ranks_[completions[0].rank - first_rank_].state != Rank::State::adopting) return;

  // All ranks of all processes have come to `from_local`.
  Tensors pieces;
  for (const Rank& rank : ranks_) pieces.push_back(local_value(rank.machine.arguments()[0]).contiguous());
  const Item made = shared_.adopt(claimed_spec(ranks_[0]), pieces, ranks_[0].machine.line());
  for (Rank& rank : ranks_) rank.machine.answer(made);
}

}  // namespace shardsim::by_hand
