#include "sim/suite/outcome.hpp"

#include <bit>

namespace shardsim {
namespace {

void write_real(WireWriter& wire, double value) { wire.integer(std::bit_cast<int64_t>(value)); }
double read_real(WireReader& wire) { return std::bit_cast<double>(wire.integer()); }
int read_int(WireReader& wire) { return static_cast<int>(wire.integer()); }

bool write_flag(WireWriter& wire, bool flag) {
  wire.integer(flag ? 1 : 0);
  return flag;
}
bool read_flag(WireReader& wire) { return wire.integer() != 0; }

template <class T, class Write>
void write_list(WireWriter& wire, const std::vector<T>& items, const Write& write) {
  wire.integer(std::ssize(items));
  for (const T& item : items) write(item);
}

template <class Read>
auto read_list(WireReader& wire, const Read& read) {
  std::vector<decltype(read())> items;
  for (int64_t count = wire.integer(); count > 0; --count) items.push_back(read());
  return items;
}

void write_integers(WireWriter& wire, const std::vector<int64_t>& values) {
  write_list(wire, values, [&](int64_t value) { wire.integer(value); });
}

std::vector<int64_t> read_integers(WireReader& wire) {
  return read_list(wire, [&] { return wire.integer(); });
}

void write_mesh(WireWriter& wire, const Mesh& mesh) {
  write_list(wire, mesh.axes(), [&](const MeshAxis& axis) {
    wire.text(axis.name);
    wire.integer(axis.size);
    write_real(wire, axis.latency);
    write_real(wire, axis.bandwidth);
  });
}

Mesh read_mesh(WireReader& wire) {
  return Mesh(read_list(wire, [&] { return MeshAxis{wire.text(), read_int(wire), read_real(wire), read_real(wire)}; }));
}

/// Its mesh goes as the names of its axes.
void write_spec(WireWriter& wire, const TensorSpec& spec) {
  write_integers(wire, spec.meta.shape());
  wire.integer(static_cast<int64_t>(spec.meta.dtype()));
  write_list(wire, spec.mesh.axes(), [&](const MeshAxis& axis) { wire.text(axis.name); });
  wire.text(to_string(spec.placements));
}

TensorSpec read_spec(WireReader& wire, const Mesh& whole) {
  Shape shape = read_integers(wire);
  const Tensor meta = Tensor::meta(shape, static_cast<DType>(wire.integer()));
  const std::vector<std::string> names = read_list(wire, [&] { return wire.text(); });
  return {meta, std::ssize(names) == whole.ndim() ? whole : whole.sub_mesh(names), parse_placements(wire.text())};
}

void write_line(WireWriter& wire, const LineTrace& line) {
  wire.integer(line.number);
  wire.text(line.text);
  write_list(wire, line.results, [&](const auto& result) {
    wire.text(result.first);
    write_spec(wire, result.second);
  });
  write_list(wire, line.plans, [&](const Plan& plan) {
    write_spec(wire, plan.source);
    wire.text(to_string(plan.target));
  });
  write_list(wire, line.explicit_calls, [&](const ExplicitCall& call) {
    for (const std::string* text : {&call.name, &call.tensor, &call.group}) wire.text(*text);
    wire.integer(call.cost.traffic);
    wire.integer(call.cost.collectives);
  });
}

LineTrace read_line(WireReader& wire, const Mesh& whole, Planner planner) {
  LineTrace line{.number = read_int(wire), .text = wire.text()};
  line.results = read_list(wire, [&] {
    std::string name = wire.text();
    return std::pair(std::move(name), read_spec(wire, whole));
  });
  line.plans = read_list(wire, [&] {
    const TensorSpec source = read_spec(wire, whole);
    return plan_redistribution(source, parse_placements(wire.text()), planner);
  });
  line.explicit_calls = read_list(wire, [&] {
    return ExplicitCall{wire.text(), wire.text(), wire.text(), {wire.integer(), wire.integer()}};
  });
  return line;
}

void write_failure(WireWriter& wire, const Failure& failure) {
  wire.failure(failure);
  if (!write_flag(wire, failure.wrong.has_value())) return;
  write_spec(wire, failure.wrong->spec);
  wire.integer(failure.wrong->count);
  write_integers(wire, failure.wrong->positions);
}

Failure read_failure(WireReader& wire, const Mesh& whole) {
  Failure failure = wire.failure();
  if (read_flag(wire)) failure.wrong = WrongElements{read_spec(wire, whole), wire.integer(), read_integers(wire)};
  return failure;
}

}  // namespace

void ScenarioOutcome::drop_pictures() {
  result.lines = std::vector<LineTrace>();
  if (result.failure) result.failure->wrong.reset();
}

void write_outcome(WireWriter& wire, const ScenarioOutcome& outcome) {
  const ScenarioResult& result = outcome.result;
  wire.text(result.name);
  wire.text(result.source.file);
  wire.integer(result.source.line);
  write_mesh(wire, result.mesh);
  wire.integer(static_cast<int64_t>(result.status));
  if (write_flag(wire, result.failure.has_value())) write_failure(wire, *result.failure);
  wire.text(result.failing_text);
  wire.integer(result.failing_file_line);
  wire.text(result.error);
  wire.integer(result.traffic);
  wire.integer(result.collectives);
  write_real(wire, result.seconds);
  if (write_flag(wire, result.drift.has_value())) write_real(wire, *result.drift);
  write_list(wire, result.lines, [&](const LineTrace& line) { write_line(wire, line); });
  wire.unchecked(result.unchecked);
  wire.layouts(result.layouts);
  if (write_flag(wire, outcome.schedule.has_value())) wire.integer(static_cast<int64_t>(*outcome.schedule));
}

ScenarioOutcome read_outcome(WireReader& wire, Planner planner) {
  ScenarioOutcome outcome;
  ScenarioResult& result = outcome.result;
  result.name = wire.text();
  result.source = {wire.text(), read_int(wire)};
  result.mesh = read_mesh(wire);
  result.status = static_cast<Status>(wire.integer());
  if (read_flag(wire)) result.failure = read_failure(wire, result.mesh);
  result.failing_text = wire.text();
  result.failing_file_line = read_int(wire);
  result.error = wire.text();
  result.traffic = wire.integer();
  result.collectives = wire.integer();
  result.seconds = read_real(wire);
  if (read_flag(wire)) result.drift = read_real(wire);
  result.lines = read_list(wire, [&] { return read_line(wire, result.mesh, planner); });
  result.unchecked = wire.unchecked();
  result.layouts = wire.layouts();
  if (read_flag(wire)) outcome.schedule = static_cast<uint64_t>(wire.integer());
  return outcome;
}

}  // namespace shardsim
