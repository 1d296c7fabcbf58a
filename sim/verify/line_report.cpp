#include "sim/verify/line_report.hpp"

#include <unordered_map>

#include "sim/runtime/wire.hpp"
#include "sim/verify/assemble.hpp"

namespace shardsim {
namespace {

constexpr int64_t kBytesSentWhole = 16384;

bool travels_as_digest(const TensorSpec& spec, int rank) {
  return spec.meta.bytes() > kBytesSentWhole && first_replica(spec, rank) != rank;
}

Tensor digest_tensor(const Tensor& piece) {
  return piece.defined() ? Tensor::of_integers({}, {static_cast<int64_t>(digest(piece))}) : piece;
}

void write_snapshots(WireWriter& wire, const std::vector<Snapshot>& snapshots, const std::vector<int>& ranks) {
  wire.integer(std::ssize(snapshots));
  for (const Snapshot& snapshot : snapshots) {
    const Tensors& pieces = snapshot.pieces;
    wire.integer(std::ssize(pieces));
    for (size_t i = 0; i < pieces.size(); ++i)
      wire.tensor(travels_as_digest(snapshot.spec, ranks[i]) ? digest_tensor(pieces[i]) : pieces[i]);
  }
}

std::vector<Snapshot> read_snapshots(WireReader& wire) {
  std::vector<Snapshot> snapshots(static_cast<size_t>(wire.integer()));
  for (Snapshot& snapshot : snapshots) {
    snapshot.pieces.resize(static_cast<size_t>(wire.integer()));
    for (Tensor& piece : snapshot.pieces) piece = wire.tensor();
  }
  return snapshots;
}

}  // namespace

void hash_steps(LineReport& report) {
  for (const Step& step : report.steps) {
    auto hash = static_cast<uint64_t>(step.kind);
    if (step.decision) {
      hash = mix(hash, hash_text(step.call.op().name));
      for (const Value& argument : step.call.arguments()) hash = mix(hash, argument.hash());
    }
    for (const Snapshot& output : step.outputs) hash = mix(hash, hash_spec(output.spec));
    report.step_hashes.push_back(hash);
  }
}

Bytes pack_reports(const std::vector<LineReport>& reports) {
  WireWriter wire;
  for (const LineReport& report : reports) {
    wire.ranks(report.ranks);
    wire.integer(report.cause ? 1 + static_cast<int>(report.kernel_failed) : 0);
    if (report.cause) wire.failure(*report.cause);
    wire.integer(std::ssize(report.steps));
    for (size_t i = 0; i < report.steps.size(); ++i) {
      wire.integer(static_cast<int64_t>(report.step_hashes[i]));
      write_snapshots(wire, report.steps[i].outputs, report.ranks);
    }
    wire.integer(std::ssize(report.rules_used));
    for (const std::string& rule : report.rules_used) wire.text(rule);
    wire.integer(std::ssize(report.sightings));
    for (const Sighting& sighting : report.sightings) {
      wire.text(sighting.metadata);
      write_snapshots(wire, sighting.shown, report.ranks);
    }
  }
  return wire.take();
}

void unpack_reports(const Bytes& message, std::vector<LineReport>& reports) {
  for (WireReader wire(message); !wire.at_end();) {
    LineReport& report = reports.emplace_back();
    report.is_remote = true;
    report.ranks = wire.ranks();
    const int64_t stopped = wire.integer();
    if (stopped != 0) report.cause = wire.failure();
    report.kernel_failed = stopped == 2;
    report.steps.resize(static_cast<size_t>(wire.integer()));
    for (Step& step : report.steps) {
      report.step_hashes.push_back(static_cast<uint64_t>(wire.integer()));
      step.outputs = read_snapshots(wire);
    }
    report.rules_used.resize(static_cast<size_t>(wire.integer()));
    for (std::string& rule : report.rules_used) rule = wire.text();
    report.sightings.resize(static_cast<size_t>(wire.integer()));
    for (Sighting& sighting : report.sightings) {
      sighting.metadata = wire.text();
      sighting.shown = read_snapshots(wire);
    }
  }
}

Tensors collect_pieces(const TensorSpec& spec, const std::vector<LineReport>& reports,
                       FunctionRef<const Tensors&(const LineReport&)> pieces_in) {
  if (reports.size() == 1) return pieces_in(reports[0]);
  Tensors pieces(static_cast<size_t>(spec.mesh.world_size()));
  std::vector<int> digests;
  for (const LineReport& report : reports) {
    const Tensors& own = pieces_in(report);
    for (size_t i = 0; i < report.ranks.size(); ++i) {
      pieces[report.ranks[i]] = own.at(i);
      if (report.is_remote && travels_as_digest(spec, report.ranks[i])) digests.push_back(report.ranks[i]);
    }
  }
  std::unordered_map<int, Tensor> digest_of_first;
  for (const int rank : digests) {
    const int first = first_replica(spec, rank);
    if (!pieces[first].defined() || !pieces[rank].defined()) continue;
    Tensor& expected = digest_of_first[first];
    if (!expected.defined()) expected = digest_tensor(pieces[first]);
    if (identical(pieces[rank], expected)) pieces[rank] = pieces[first];
  }
  return pieces;
}

}  // namespace shardsim
