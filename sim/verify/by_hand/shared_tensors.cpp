#include "sim/verify/by_hand/shared_tensors.hpp"

#include <algorithm>
#include <tuple>

#include "sim/verify/by_hand/local_ops.hpp"
#include "sim/verify/rank_inputs.hpp"

namespace shardsim::by_hand {
namespace {

void write_value(WireWriter& wire, const Value& value) {
  wire.integer(static_cast<int64_t>(value.kind()));
  if (value.is_number()) wire.tensor(Tensor::full({}, value.number(), value.number().dtype()));
  if (value.is_tensor()) wire.integer(value.tensor().id);
  if (value.kind() == Value::Kind::string) wire.text(value.string());
  if (value.kind() == Value::Kind::dtype) wire.integer(static_cast<int64_t>(value.dtype()));
  if (value.kind() == Value::Kind::constant) wire.integer(static_cast<int64_t>(value.constant()));
  if (!value.is_list()) return;
  wire.integer(std::ssize(value.items()));
  for (const Value& item : value.items()) write_value(wire, item);
}

Value read_value(WireReader& wire) {
  const auto kind = static_cast<Value::Kind>(wire.integer());
  if (kind == Value::Kind::number) return wire.tensor().at(0);
  if (kind == Value::Kind::tensor) return TensorRef{static_cast<int>(wire.integer())};
  if (kind == Value::Kind::string) return wire.text();
  if (kind == Value::Kind::dtype) return static_cast<DType>(wire.integer());
  if (kind == Value::Kind::constant) return static_cast<Constant>(wire.integer());
  if (kind != Value::Kind::list) return {};
  Values items(static_cast<size_t>(wire.integer()));
  for (Value& item : items) item = read_value(wire);
  return Value::list(std::move(items));
}

/// Of ranks that ask for the same call, the lowest speaks for all, under every hosting.
void merge(std::map<uint64_t, SharedTensors::Request>& requests, SharedTensors::Request request) {
  const auto known = requests.find(request.key);
  if (known != requests.end() && known->second.rank < request.rank) return;
  const uint64_t key = request.key;
  requests[key] = std::move(request);
}

}  // namespace

SharedTensors::SharedTensors(const LoadedProgram& loaded, Runtime& runtime, Cohort* cohort, int processes,
                             std::function<void(LineReport)> judge)
    : loaded_(loaded),
      program_(loaded.program),
      dispatcher_(runtime, cohort),
      processes_(processes),
      judge_(std::move(judge)) {}

HandlePtr SharedTensors::handle_of(TensorRef ref, std::optional<uint64_t> lineage) {
  Held& held = held_[ref.id];
  if (HandlePtr known = held.handle.lock()) return known;
  auto handle = std::make_shared<Handle>();
  handle->ref = ref;
  handle->lineage = lineage.value_or(mix(0, static_cast<uint64_t>(ref.id)));
  handle->line = dispatcher_.executor().site().line;
  handle->release = [this, ref] { let_go_.push_back(ref.id); };
  held.handle = handle;
  return handle;
}

void SharedTensors::judged(int line, uint64_t random_key, FunctionRef<void()> work) {
  Executor& executor = dispatcher_.executor();
  dispatcher_.begin({.line = line}, random_key);
  LineReport report;
  report.line = line;
  if (executor.cohort() != nullptr) report.ranks = executor.cohort()->ranks();
  try {
    work();
  } catch (const RunFailed& failed) {
    report.cause = failed.failure();
    report.kernel_failed = failed.failure().kind == FailureKind::refused;
  } catch (const Refusal& refusal) {
    needed_values_ |= dynamic_cast<const DataDependent*>(&refusal) != nullptr;
    report.cause = Failure{FailureKind::refused, line, report.ranks, refusal.what()};
  }
  if (executor.records_steps()) {
    report.steps = executor.take_steps();
    report.released = executor.take_released();
  }
  judge_(std::move(report));
}

std::vector<Item> SharedTensors::add_inputs(const Scenario& scenario, uint64_t seed) {
  std::vector<Item> inputs;
  judged(0, 0, [&] {
    for (const TensorInput& input : scenario.tensors) {
      const auto pieces = [&] { return input_pieces(input, seed, dispatcher_.executor().cohort()->ranks()); };
      inputs.push_back({.handle = handle_of(dispatcher_.add_input(input.spec, input.name, pieces))});
    }
  });
  return inputs;
}

Item SharedTensors::adopt(const TensorSpec& spec, const Tensors& pieces, const Line& line) {
  const Statement& statement = line.statement;
  const bool is_named = statement.value.kind == Expression::Kind::from_local && !statement.targets.empty();
  Item made;
  judged(line.number, 0, [&] {
    made.handle = handle_of(dispatcher_.add_input(spec, is_named ? statement.targets[0] : "", [&] { return pieces; }));
  });
  return made;
}

void SharedTensors::run(const Request& request, Outcome& outcome) {
  const Instruction& instruction = program_.code[request.position];
  const Mesh& mesh = dispatcher_.executor().runtime().mesh;
  std::vector<TensorRef> refs;
  for (size_t i = 0; i < request.refs.size(); ++i) {
    HandlePtr& adopted = outcome.adopted.emplace_back();
    refs.push_back({request.refs[i]});
    if (request.refs[i] >= 0) continue;
    const Tensor& constant = request.constants[i];
    refs.back() =
        dispatcher_.add_input({Tensor::meta(constant.shape(), constant.dtype()), mesh, replicated(mesh)}, "",
                              [&] { return Tensors(dispatcher_.executor().cohort()->ranks().size(), constant); });
    dispatcher_.held(refs.back()).on_any_mesh = true;
    adopted = handle_of(refs.back(), mix(~request.lineage, i));
  }
  Value result;
  uint64_t lineage = request.lineage;
  if (instruction.kind == Instruction::Kind::op) {
    const FittedCall call = fit_call(dispatcher_.registry(), instruction, request.arguments);
    if (call.binding.op->base_or_self().random) lineage = mix(lineage, request.random_key);
    dispatcher_.foresee(loaded_.is_read(request.position));
    result = dispatcher_.invoke(bind_tensors(call, [&](int position) { return refs[position]; }));
  } else if (instruction.kind == Instruction::Kind::redistribute) {
    result = dispatcher_.redistribute(refs[0], instruction.placements);
  } else {
    dispatcher_.read(refs[0]);
  }
  uint64_t outputs = 0;
  outcome.result = to_item(result, [&](TensorRef ref) { return handle_of(ref, mix(lineage, outputs++)); });
  outcome.result.precision = dispatcher_.number_dtype();
}

bool SharedTensors::serve(FunctionRef<void(const Outcome&)> served) {
  std::vector<Request> requests;
  for (auto& [key, request] : std::exchange(all_requests_, {})) requests.push_back(std::move(request));
  std::sort(requests.begin(), requests.end(), [](const Request& a, const Request& b) {
    return std::tie(a.position, a.rank) < std::tie(b.position, b.rank);
  });
  for (Request& request : requests) {
    const uint64_t key = request.key;
    Outcome& outcome = outcomes_[key] = {std::move(request)};
    const int line = program_.lines[program_.code[outcome.request.position].line].number;
    judged(line, outcome.request.random_key, [&] { run(outcome.request, outcome); });
    outcome.plans = dispatcher_.executor().plans();
    served(outcome);
  }
  return !requests.empty();
}

void SharedTensors::refresh_views() {
  dispatcher_.executor().stop_counting();
  judged(program_.lines.empty() ? 0 : program_.lines.back().number, 0, [&] {
    for (const auto& [id, held] : held_) dispatcher_.read({id});
  });
}

const SharedTensors::Outcome* SharedTensors::find(uint64_t key) const {
  const auto found = outcomes_.find(key);
  return found == outcomes_.end() ? nullptr : &found->second;
}

void SharedTensors::ask(Request request) { merge(processes_ == 1 ? all_requests_ : own_requests_, std::move(request)); }

void SharedTensors::take(uint64_t key, int hosted_ranks) {
  if (++outcomes_.at(key).takers == hosted_ranks) outcomes_.erase(key);
}

void SharedTensors::write_news(WireWriter& wire) {
  wire.ranks(std::exchange(let_go_, {}));
  wire.integer(std::ssize(own_requests_));
  for (const auto& [key, request] : std::exchange(own_requests_, {})) {
    for (const uint64_t field : {key, request.random_key, request.lineage}) wire.integer(static_cast<int64_t>(field));
    wire.integer(request.rank);
    wire.integer(request.position);
    write_value(wire, Value::list(request.arguments));
    wire.ranks(request.refs);
    for (const Tensor& constant : request.constants) wire.tensor(constant);
  }
}

void SharedTensors::read_news(WireReader& wire) {
  for (const int id : wire.ranks()) {
    if (++held_.at(id).absent_processes < processes_) continue;
    held_.erase(id);
    dispatcher_.release({id});
  }
  for (int64_t count = wire.integer(); count > 0; --count) {
    Request request;
    for (uint64_t* field : {&request.key, &request.random_key, &request.lineage})
      *field = static_cast<uint64_t>(wire.integer());
    request.rank = static_cast<int>(wire.integer());
    request.position = static_cast<int>(wire.integer());
    request.arguments = read_value(wire).items();
    request.refs = wire.ranks();
    for (size_t i = 0; i < request.refs.size(); ++i) request.constants.push_back(wire.tensor());
    merge(all_requests_, std::move(request));
  }
}

}  // namespace shardsim::by_hand
