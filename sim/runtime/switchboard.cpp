#include "sim/runtime/switchboard.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "collectives/group_exchange.hpp"
#include "collectives/together.hpp"
#include "sim/runtime/wire.hpp"
#include "tensor/random.hpp"

namespace shardsim {
namespace {

/// What a rank has told the board. A `rest` without an origin resumes.
struct Event {
  enum class Kind : uint8_t { post, wait, rest };

  Kind kind = Kind::post;
  Post post;
};

void write_shape(WireWriter& wire, const Shape& shape) {
  wire.integer(std::ssize(shape));
  for (const int64_t size : shape) wire.integer(size);
}

Shape read_shape(WireReader& wire) {
  Shape shape(static_cast<size_t>(wire.integer()));
  for (int64_t& size : shape) size = wire.integer();
  return shape;
}

/// Writes and reads events. A group's ranks travel once from each process, and a run of equal origins once.
class EventCodec {
 public:
  void write(WireWriter& wire, const std::vector<Event>& events) {
    std::shared_ptr<const CallOrigin> previous;
    for (const auto& [kind, post] : events) {
      wire.integer(static_cast<int64_t>(kind));
      wire.integer(post.rank);
      wire.integer(post.ticket);
      if (kind == Event::Kind::wait) continue;
      wire.integer(!post.origin ? kNoOrigin : post.origin == previous ? kSameOrigin : kNewOrigin);
      if (post.origin && std::exchange(previous, post.origin) != post.origin) {
        wire.text(post.origin->file);
        wire.integer(post.origin->line);
        wire.text(post.origin->activity);
      }
      if (kind == Event::Kind::post) write_call(wire, post.call);
    }
  }

  void read(WireReader& wire, FunctionRef<void(Event)> visit) {
    std::shared_ptr<const CallOrigin> previous;
    while (!wire.at_end()) {
      Event event{static_cast<Event::Kind>(wire.integer()), {static_cast<int>(wire.integer()), wire.integer()}};
      const int64_t origin = event.kind == Event::Kind::wait ? kNoOrigin : wire.integer();
      if (origin == kNewOrigin) {
        previous =
            std::make_shared<const CallOrigin>(CallOrigin{wire.text(), static_cast<int>(wire.integer()), wire.text()});
      }
      if (origin != kNoOrigin) event.post.origin = previous;
      if (event.kind == Event::Kind::post) event.post.call = read_call(wire);
      visit(std::move(event));
    }
  }

 private:
  static constexpr int64_t kNoOrigin = 0;
  static constexpr int64_t kSameOrigin = 1;
  static constexpr int64_t kNewOrigin = 2;

  void write_call(WireWriter& wire, const GroupCall& call) {
    const bool is_new = sent_.insert(call.group.hash()).second;
    wire.integer(static_cast<int64_t>(call.group.hash()));
    wire.integer(is_new ? 1 : 0);
    if (is_new) {
      wire.text(call.group.name());
      wire.ranks(call.group.ranks());
    }
    for (const int64_t field : {static_cast<int64_t>(call.kind), static_cast<int64_t>(call.op), call.peer, call.dim,
                                call.concat_dim, call.tag, static_cast<int64_t>(call.signature)})
      wire.integer(field);
    write_shape(wire, call.send_splits);
    write_shape(wire, call.receive_splits);
    wire.integer(call.meta.defined() ? static_cast<int64_t>(call.meta.dtype()) : -1);
    if (call.meta.defined()) write_shape(wire, call.meta.shape());
  }

  GroupCall read_call(WireReader& wire) {
    Group& group = received_[static_cast<uint64_t>(wire.integer())];
    if (wire.integer() != 0) {
      std::string name = wire.text();
      group = Group(wire.ranks(), std::move(name));
    }
    GroupCall call{.kind = static_cast<GroupCall::Kind>(wire.integer()), .group = group};
    call.op = static_cast<ReduceOp>(wire.integer());
    for (int64_t* field : {&call.peer, &call.dim, &call.concat_dim, &call.tag}) *field = wire.integer();
    call.signature = static_cast<uint64_t>(wire.integer());
    call.send_splits = read_shape(wire);
    call.receive_splits = read_shape(wire);
    if (const int64_t dtype = wire.integer(); dtype >= 0)
      call.meta = Tensor::meta(read_shape(wire), static_cast<DType>(dtype));
    return call;
  }

  std::unordered_set<uint64_t> sent_;
  std::unordered_map<uint64_t, Group> received_;
};

struct TicketHash {
  size_t operator()(const std::pair<int, int64_t>& key) const {
    return mix(static_cast<uint64_t>(key.first), static_cast<uint64_t>(key.second));
  }
};

}  // namespace

struct Switchboard::State {
  State(Transport& job, int world_size, bool with_data)
      : transport(job), hosting{world_size, job.processes()}, moves_data(with_data), arbiter(world_size) {}

  void apply(Event event) {
    const int rank = event.post.rank;
    if (event.kind == Event::Kind::wait) return arbiter.wait(rank, event.post.ticket);
    if (event.kind == Event::Kind::rest) return arbiter.rest(rank, std::move(event.post.origin));
    arbiter.post(std::move(event.post));
  }

  /// Applies all processes' events, and returns their notes.
  std::vector<Bytes> share(Bytes note) {
    std::vector<Event> own = std::exchange(events, {});
    std::vector<Bytes> messages(1);
    if (transport.processes() > 1) {
      WireWriter wire;
      wire.text(note);
      codec.write(wire, own);
      messages = share_with_all(transport, wire.take());
    }
    for (int process = 0; process < transport.processes(); ++process) {
      if (process == transport.process()) {
        for (Event& event : own) apply(std::move(event));
        continue;
      }
      WireReader wire(messages[process]);
      Bytes their_note = wire.text();
      codec.read(wire, [&](Event event) { apply(std::move(event)); });
      messages[process] = std::move(their_note);
    }
    messages[transport.process()] = std::move(note);
    return messages;
  }

  bool hosts(int rank) const { return hosting.process_of(rank) == transport.process(); }

  std::vector<Completion> run(const std::vector<Match>& found) {
    std::vector<Participants> work(found.size());
    for (size_t i = 0; i < found.size(); ++i) {
      for (const Post& post : found[i]) {
        auto input = inputs.extract({post.rank, post.ticket});
        work[i].push_back({post.rank, &post.call, input ? std::move(input.mapped()) : Tensor()});
      }
    }
    if (moves_data) run_group_calls(work, transport, hosting);
    std::vector<Completion> completions;
    for (size_t i = 0; i < found.size(); ++i) {
      const int source = found[i][0].call.group.position_of(found[i][0].rank);
      int64_t moved = 0;
      for (size_t member = 0; member < found[i].size(); ++member) {
        const Post& post = found[i][member];
        const auto position = static_cast<int>(member);
        const int64_t share = traffic_share(post.call, position);
        moved += share;
        if (!hosts(post.rank)) continue;
        Tensor result = moves_data ? std::move(work[i][member].tensor) : result_meta(post.call, position);
        completions.push_back({post.rank, post.ticket, std::move(result), source, share});
      }
      traffic += moved;
      ++matches;
    }
    return completions;
  }

  Transport& transport;
  Hosting hosting;
  bool moves_data;
  CallArbiter arbiter;
  EventCodec codec;
  std::vector<Event> events;
  std::unordered_map<std::pair<int, int64_t>, Tensor, TicketHash> inputs;
  /// The hashes of groups that lie within the world.
  std::unordered_set<uint64_t> valid_groups;
  int64_t traffic = 0;
  int64_t matches = 0;
};

Switchboard::Switchboard(Transport& transport, int world_size, bool moves_data)
    : state_(std::make_unique<State>(transport, world_size, moves_data)) {}

Switchboard::~Switchboard() = default;

const Hosting& Switchboard::hosting() const { return state_->hosting; }

void Switchboard::post(Post post, Tensor input) {
  post.call = checked(std::move(post.call), post.rank);
  const Group& group = post.call.group;
  if (!state_->valid_groups.contains(group.hash())) {
    const int highest = *std::max_element(group.ranks().begin(), group.ranks().end());
    if (highest >= hosting().ranks) refuse("there is no rank {}; the ranks are 0 to {}", highest, hosting().ranks - 1);
    state_->valid_groups.insert(group.hash());
  }
  if (state_->moves_data && contributes(post.call, group.position_of(post.rank))) {
    const Tensor& meta = post.call.meta;
    if (!input.defined() || input.is_meta() || input.shape() != meta.shape() || input.dtype() != meta.dtype())
      refuse("it needs the values of a {}", describe(meta));
    state_->inputs[{post.rank, post.ticket}] = std::move(input);
  }
  state_->events.push_back({Event::Kind::post, std::move(post)});
}

void Switchboard::wait(int rank, int64_t ticket) { state_->events.push_back({Event::Kind::wait, {rank, ticket}}); }

void Switchboard::rest(int rank, std::shared_ptr<const CallOrigin> why) {
  state_->events.push_back({Event::Kind::rest, {.rank = rank, .origin = std::move(why)}});
}

void Switchboard::resume(int rank) { rest(rank, nullptr); }

Switchboard::Round Switchboard::round(Bytes note) {
  Round round;
  round.notes = state_->share(std::move(note));
  const std::vector<Match> found = state_->arbiter.take_matches();
  round.progressed = !found.empty();
  if (round.progressed) round.completions = state_->run(found);
  round.standstill = state_->arbiter.at_standstill();
  return round;
}

const CallArbiter& Switchboard::arbiter() const { return state_->arbiter; }

int64_t Switchboard::traffic() const { return state_->traffic; }

int64_t Switchboard::matches() const { return state_->matches; }

}  // namespace shardsim
