#include "sim/runtime/scheduler.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "sim/runtime/refusal.hpp"
#include "sim/runtime/switchboard.hpp"
#include "sim/runtime/wire.hpp"

namespace shardsim {
namespace {

using Kind = Waiter::Kind;

/// Unwinds a cohort whose run has ended. No std::exception, so that users' handlers let it pass.
struct Abandoned {};

/// Lines that a process may run ahead. If the others disagree meanwhile, they wait for it.
constexpr size_t kMaxPassed = 32;

enum class Notice : uint8_t { waiters, batches, failure, error };

void write_waiter(WireWriter& wire, const Waiter& waiter) {
  wire.integer(static_cast<int64_t>(waiter.kind));
  wire.integer(static_cast<int64_t>(waiter.signature));
  wire.integer(waiter.line);
  wire.text(waiter.activity);
  wire.integer(std::ssize(waiter.group));
  for (const Waiter::Axis& axis : waiter.group) {
    wire.integer(axis.size);
    wire.integer(axis.stride);
  }
  wire.ranks(waiter.ranks);
  wire.integer(waiter.cause ? 1 : 0);
  if (waiter.cause) wire.failure(*waiter.cause);
}

Waiter read_waiter(WireReader& wire) {
  Waiter waiter;
  waiter.kind = static_cast<Kind>(wire.integer());
  waiter.signature = static_cast<uint64_t>(wire.integer());
  waiter.line = static_cast<int>(wire.integer());
  waiter.activity = wire.text();
  waiter.group.resize(static_cast<size_t>(wire.integer()));
  for (Waiter::Axis& axis : waiter.group) {
    axis.size = static_cast<int>(wire.integer());
    axis.stride = static_cast<int>(wire.integer());
  }
  waiter.ranks = wire.ranks();
  if (wire.integer() != 0) waiter.cause = wire.failure();
  return waiter;
}

Bytes failure_notice(const Failure& failure) {
  WireWriter wire;
  wire.integer(static_cast<int64_t>(Notice::failure));
  wire.failure(failure);
  return wire.take();
}

Bytes error_notice(const std::exception_ptr& error) {
  WireWriter wire;
  wire.integer(static_cast<int64_t>(Notice::error));
  try {
    std::rethrow_exception(error);
  } catch (const RunFailed& failed) {
    return failure_notice(failed.failure());
  } catch (...) {
    wire.text(message_of(error));
  }
  return wire.take();
}

/// Process 0's answer to all processes' notices.
Bytes rule_on(const std::vector<Bytes>& notices, int world_size) {
  std::vector<Waiter> waiters;
  for (const Bytes& notice : notices) {
    WireReader wire(notice);
    if (static_cast<Notice>(wire.integer()) != Notice::waiters) return notice;
    while (!wire.at_end()) waiters.push_back(read_waiter(wire));
  }
  const Ruling ruling = arbitrate(std::move(waiters), world_size);
  if (ruling.failure) return failure_notice(*ruling.failure);
  WireWriter wire;
  wire.integer(static_cast<int64_t>(Notice::batches));
  for (const std::vector<int>& batch : ruling.batches) wire.ranks(batch);
  return wire.take();
}

}  // namespace

std::string message_of(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const std::exception& known) {
    return *known.what() != '\0' ? known.what() : "an exception with no message was thrown";
  } catch (...) {
    return "an exception of an unknown type was thrown";
  }
}

Tensors Cohort::redistribute(const Meeting& meeting, const Plan& plan, Tensors pieces) {
  plan_ = &plan;
  pieces_ = std::move(pieces);
  agree(meeting);
  plan_ = nullptr;
  return std::move(pieces_);
}

Tensors Cohort::redistribute_alone(const Plan& plan, Tensors pieces) {
  off_fiber([&] { pieces = scheduler_.communicator_.redistribute(plan, ranks_, std::move(pieces)); });
  return pieces;
}

void Cohort::agree(const Meeting& meeting) {
  meeting_ = &meeting;
  wait(Kind::meeting, meeting.signature, meeting.line);
}

Tensor Cohort::call(const GroupCall& call, Tensor input, Site site) {
  Switchboard& board = scheduler_.board();
  const auto origin = std::make_shared<const CallOrigin>(CallOrigin{site.file, site.line});
  board.post({ranks_[0], ++tickets_, call, origin}, std::move(input));
  board.wait(ranks_[0], tickets_);
  calling_ = true;
  wait(Kind::meeting, mix(agreement_hash(call), mix(call.group.hash(), static_cast<uint64_t>(site.line))), site.line);
  return std::exchange(pieces_, {}).at(0);
}

void Cohort::checkpoint(int line, const std::optional<Failure>& cause) {
  cause_ = cause;
  wait(Kind::checkpoint, static_cast<uint64_t>(line), line);
}

void Cohort::off_fiber(FunctionRef<void()> work) {
  if (!fiber_) return work();
  work_ = &work;
  fiber_->yield();
  if (work_error_) std::rethrow_exception(std::exchange(work_error_, nullptr));
}

void Cohort::wait(Kind kind, uint64_t signature, int line) {
  kind_ = kind;
  signature_ = signature;
  line_ = line;
  runnable_ = false;
  while (!runnable_ && !scheduler_.ended_) {
    if (fiber_) {
      fiber_->yield();
    } else {
      scheduler_.round();
    }
  }
  if (scheduler_.ended_) throw Abandoned();
}

Waiter Cohort::as_waiter() const {
  Waiter waiter{.kind = kind_, .signature = signature_, .line = line_, .ranks = ranks_, .cause = cause_};
  if (calling_) {
    // Only the board can end its wait.
    waiter.kind = Kind::finished;
    waiter.activity = scheduler_.board_->arbiter().activity(ranks_[0]);
    return waiter;
  }
  if (kind_ != Kind::meeting) {
    waiter.activity = kind_ == Kind::finished ? "has finished its program"
                                              : fmt::format("ends line {} with no further collective", line_);
    waiter.group = {{scheduler_.options_.world_size, 1}};
    return waiter;
  }
  waiter.activity = meeting_->describe();
  for (int axis = 0; axis < meeting_->group.ndim(); ++axis) {
    if (meeting_->group.size(axis) > 1)
      waiter.group.push_back({meeting_->group.size(axis), meeting_->group.stride(axis)});
  }
  return waiter;
}

Scheduler::Scheduler(Transport& transport, const Options& options)
    : transport_(transport),
      options_(options),
      communicator_(transport, {options.world_size, transport.processes()}),
      order_(mix(options.order_seed.value_or(0), transport.process())) {}

Scheduler::~Scheduler() = default;

std::vector<int> Scheduler::hosted_ranks() const {
  const Hosting& hosting = communicator_.hosting();
  std::vector<int> ranks(static_cast<size_t>(hosting.rank_count(transport_.process())));
  std::iota(ranks.begin(), ranks.end(), hosting.first_rank(transport_.process()));
  return ranks;
}

void Scheduler::run(const std::vector<std::vector<int>>& cohorts, FunctionRef<void(Cohort&)> body,
                    FunctionRef<void()> at_checkpoint) {
  at_checkpoint_ = &at_checkpoint;
  for (const std::vector<int>& ranks : cohorts) cohorts_.push_back(std::make_unique<Cohort>(*this, ranks));
  if (cohorts.size() > kMaxFibers) {
    raised_ = std::make_exception_ptr(LimitExceeded(
        fmt::format("{} ranks that each run on their own are past the limit of {} a process; start more processes",
                    cohorts.size(), kMaxFibers)));
  } else if (cohorts.size() == 1) {
    run_body(*cohorts_[0], body);
  } else {
    for (const auto& cohort : cohorts_)
      cohort->fiber_ = std::make_unique<Fiber>([this, &body, &own = *cohort] { run_body(own, body); });
  }
  std::vector<int64_t> order(cohorts_.size());
  std::iota(order.begin(), order.end(), int64_t{0});
  while (!ended_) {
    if (options_.order_seed) order = order_.permutation(std::ssize(order));
    for (const int64_t index : order) advance(*cohorts_[index]);
    round();
  }
  abandon();
  if (outcome_) std::rethrow_exception(outcome_);
}

void Scheduler::run_body(Cohort& cohort, FunctionRef<void(Cohort&)> body) {
  cohort.started_ = true;
  try {
    body(cohort);
  } catch (const Abandoned&) {
    // The run's outcome is known already.
  } catch (const RunFailed& failed) {
    cohort.cause_ = failed.failure();
  } catch (const Refusal& refusal) {
    cohort.cause_ = failure_of(refusal, 0, cohort.ranks_);
  } catch (...) {
    if (!raised_) raised_ = std::current_exception();
  }
  cohort.kind_ = Kind::finished;
  cohort.signature_ = 0;
  cohort.runnable_ = false;
}

void Scheduler::advance(Cohort& cohort) {
  if (!cohort.runnable_ || (raised_ && !ended_)) return;
  try {
    cohort.fiber_->resume();
  } catch (const std::bad_alloc&) {
    raised_ = std::make_exception_ptr(
        LimitExceeded("the ranks' stacks are past the memory that the system allows this process"));
  }
  while (cohort.work_ != nullptr) {
    try {
      (*std::exchange(cohort.work_, nullptr))();
    } catch (...) {
      cohort.work_error_ = std::current_exception();
    }
    cohort.fiber_->resume();
  }
}

void Scheduler::abandon() {
  for (const auto& cohort : cohorts_) {
    cohort->runnable_ = cohort->started_ && cohort->kind_ != Kind::finished;
    advance(*cohort);
  }
}

bool Scheduler::all_wait_alike() {
  const Cohort& first = *cohorts_[0];
  // An error at a checkpoint goes to the judge, who can tell a wrong rule from a call that cannot run.
  const bool alike = !raised_ && std::all_of(cohorts_.begin(), cohorts_.end(), [&](const auto& cohort) {
    return !cohort->calling_ && cohort->kind_ == first.kind_ && cohort->signature_ == first.signature_ &&
           (!cohort->cause_ || first.kind_ == Kind::checkpoint);
  });
  if (transport_.processes() == 1) return alike;
  const Bytes* message = alike && first.kind_ == Kind::checkpoint ? &message_ : nullptr;
  const bool passes = message != nullptr && may_run_ahead();
  auto [messages, unheard] = transport_.gather_if_equal(
      alike ? mix(first.signature_, static_cast<uint64_t>(first.kind_)) : static_cast<uint64_t>(transport_.process()),
      message, !passes);
  if (passes) {
    passed_.push_back(first.line_);
  } else {
    passed_.erase(passed_.begin(), passed_.end() - static_cast<ptrdiff_t>(unheard));
  }
  gathered_ = std::move(messages);
  return gathered_.has_value();
}

bool Scheduler::may_run_ahead() const {
  return options_.runs_ahead && transport_.process() != 0 && passed_.size() < kMaxPassed &&
         std::none_of(cohorts_.begin(), cohorts_.end(), [](const auto& cohort) { return cohort->cause_.has_value(); });
}

std::vector<Bytes> Scheduler::gather_messages() {
  Bytes own = std::exchange(message_, {});
  return gathered_ ? *std::exchange(gathered_, std::nullopt) : transport_.gather(std::move(own));
}

Ruling Scheduler::ask_arbiter() {
  WireWriter own;
  own.integer(static_cast<int64_t>(Notice::waiters));
  if (!passed_.empty()) {
    // The processes disagreed where this one had gone on. It answers as if it had waited there.
    Cohort earlier(*this, hosted_ranks());
    earlier.line_ = passed_.front();
    earlier.signature_ = static_cast<uint64_t>(earlier.line_);
    write_waiter(own, earlier.as_waiter());
    raised_ = nullptr;
  } else if (!raised_) {
    // Many ranks in the same meeting are described once.
    std::map<uint64_t, Waiter> meetings;
    for (const auto& cohort : cohorts_) {
      if (cohort->kind_ != Kind::meeting) {
        write_waiter(own, cohort->as_waiter());
      } else if (const auto known = meetings.find(cohort->signature_); known == meetings.end()) {
        meetings.emplace(cohort->signature_, cohort->as_waiter());
      } else {
        known->second.ranks.insert(known->second.ranks.end(), cohort->ranks_.begin(), cohort->ranks_.end());
      }
    }
    for (const auto& [signature, waiter] : meetings) write_waiter(own, waiter);
  }
  const std::vector<Bytes> notices = transport_.gather(raised_ ? error_notice(raised_) : own.take());
  const Bytes answer =
      transport_.broadcast(transport_.process() == 0 ? rule_on(notices, options_.world_size) : Bytes());

  WireReader wire(answer);
  const auto notice = static_cast<Notice>(wire.integer());
  Ruling ruling;
  while (notice == Notice::batches && !wire.at_end()) ruling.batches.push_back(wire.ranks());
  if (notice == Notice::failure) outcome_ = std::make_exception_ptr(RunFailed(wire.failure()));
  if (notice == Notice::error) outcome_ = std::make_exception_ptr(InvalidInput(wire.text()));
  if (raised_) outcome_ = raised_;
  return ruling;
}

Switchboard& Scheduler::board() {
  if (!board_) board_ = std::make_unique<Switchboard>(transport_, options_.world_size);
  return *board_;
}

/// Whether any call was completed. `has_error` tells whether a rank of any process has stopped early.
bool Scheduler::run_calls(bool& has_error) {
  const bool stopped = raised_ || std::any_of(cohorts_.begin(), cohorts_.end(),
                                              [](const auto& cohort) { return cohort->cause_.has_value(); });
  Switchboard::Round round = board().round(stopped ? "stopped" : "");
  has_error = std::any_of(round.notes.begin(), round.notes.end(), [](const Bytes& note) { return !note.empty(); });
  for (Switchboard::Completion& done : round.completions) {
    Cohort& cohort = **std::partition_point(cohorts_.begin(), cohorts_.end(),
                                            [&](const auto& other) { return other->ranks_[0] < done.rank; });
    cohort.pieces_ = {std::move(done.result)};
    cohort.calling_ = false;
    cohort.runnable_ = true;
    call_bytes_ += done.traffic;
  }
  return round.progressed;
}

/// At a standstill: tells the board what the ranks that are in no call of their own wait for, and asks it why.
Failure Scheduler::diagnose_calls() {
  std::map<std::pair<uint64_t, int>, Group> groups;
  for (const auto& cohort : cohorts_) {
    if (cohort->calling_) continue;
    const int rank = cohort->ranks_[0];
    const bool meets = cohort->kind_ == Kind::meeting;
    const auto origin = std::make_shared<const CallOrigin>(
        CallOrigin{.line = meets ? cohort->line_ : 0, .activity = cohort->as_waiter().activity});
    if (!meets) {
      board_->rest(rank, origin);
      continue;
    }
    const Mesh& mesh = cohort->meeting_->group;
    Group& group = groups[{mesh.hash(), mesh.member(rank, 0)}];
    if (group.size() == 0) {
      std::vector<int> members;
      for (int index = 0; index < mesh.size(); ++index) members.push_back(mesh.member(rank, index));
      group = Group(std::move(members));
    }
    board_->post({rank, ++cohort->tickets_, {.group = group, .signature = cohort->signature_}, origin}, {});
    board_->wait(rank, cohort->tickets_);
  }
  board_->round();
  return board_->arbiter().diagnose().value().failure;
}

void Scheduler::round() {
  std::vector<Cohort*> batch;
  if (all_wait_alike()) {
    for (const auto& cohort : cohorts_) batch.push_back(cohort.get());
    ended_ = batch[0]->kind_ == Kind::finished;
    if (!ended_) return release(batch);
    // Process 0 may have stalled while the others ran ahead. If they have given it up since, it must not pass the run.
    transport_.all_equal(0);
    return;
  }
  const bool calls_here =
      std::any_of(cohorts_.begin(), cohorts_.end(), [](const auto& cohort) { return cohort->calling_; });
  const bool calls = !transport_.all_equal(calls_here ? 1 : 0) || calls_here;
  bool has_error = false;
  if (calls && run_calls(has_error)) return;
  const Ruling ruling = ask_arbiter();
  ended_ = ruling.batches.empty();
  if (ended_ && calls && !has_error) outcome_ = std::make_exception_ptr(RunFailed(diagnose_calls()));
  for (const std::vector<int>& ranks : ruling.batches) {
    batch.clear();
    for (const auto& cohort : cohorts_) {
      if (std::binary_search(ranks.begin(), ranks.end(), cohort->ranks_.front())) batch.push_back(cohort.get());
    }
    if (!batch.empty()) release(batch);
  }
}

void Scheduler::release(const std::vector<Cohort*>& batch) {
  Cohort& first = *batch[0];
  const int64_t received_before = communicator_.bytes_received();
  try {
    if (first.kind_ == Kind::checkpoint) {
      (*at_checkpoint_)();
    } else if (first.plan_ != nullptr && batch.size() == 1) {
      first.pieces_ = communicator_.redistribute(*first.plan_, first.ranks_, std::move(first.pieces_));
    } else if (first.plan_ != nullptr) {
      std::map<int, Tensor*> piece_of;
      for (Cohort* cohort : batch) {
        for (size_t i = 0; i < cohort->ranks_.size(); ++i) piece_of.emplace(cohort->ranks_[i], &cohort->pieces_[i]);
      }
      std::vector<int> ranks;
      Tensors pieces;
      for (const auto& [rank, piece] : piece_of) {
        ranks.push_back(rank);
        pieces.push_back(std::move(*piece));
      }
      pieces = communicator_.redistribute(*first.plan_, ranks, std::move(pieces));
      auto received = pieces.begin();
      for (const auto& [rank, piece] : piece_of) *piece = std::move(*received++);
    }
    if (first.plan_ != nullptr && !first.meeting_->is_traffic)
      checking_bytes_ += communicator_.bytes_received() - received_before;
    for (Cohort* cohort : batch) cohort->runnable_ = true;
  } catch (const Refusal& refusal) {
    raised_ = std::make_exception_ptr(RunFailed(failure_of(refusal, first.line_, {})));
  } catch (...) {
    raised_ = std::current_exception();
  }
}

}  // namespace shardsim
