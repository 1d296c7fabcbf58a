#include "sim/runtime/wire.hpp"

#include <cstring>

namespace shardsim {

void WireWriter::integer(int64_t value) { bytes_.append(reinterpret_cast<const char*>(&value), sizeof value); }

void WireWriter::text(std::string_view value) {
  integer(std::ssize(value));
  bytes_.append(value);
}

void WireWriter::ranks(const std::vector<int>& values) {
  integer(std::ssize(values));
  for (const int value : values) integer(value);
}

void WireWriter::tensor(const Tensor& value) {
  integer(value.defined() ? value.ndim() : -1);
  if (!value.defined()) return;
  integer(static_cast<int64_t>(value.dtype()));
  for (const int64_t size : value.shape()) integer(size);
  bytes_.append(value.contiguous().data<char>(), static_cast<size_t>(value.bytes()));
}

void WireWriter::failure(const Failure& value) {
  integer(static_cast<int64_t>(value.kind));
  integer(value.line);
  ranks(value.ranks);
  text(value.message);
  integer(std::ssize(value.details));
  for (const auto& [label, detail] : value.details) {
    text(label);
    text(detail);
  }
  integer(value.refused_unsharded ? 1 : 0);
  integer(static_cast<int64_t>(value.cause));
  integer(std::ssize(value.timeline));
  for (const RankTimeline& row : value.timeline) {
    integer(row.rank);
    integer(std::ssize(row.calls));
    for (const TimelineCall& call : row.calls) {
      text(call.text);
      text(call.file);
      integer(call.line);
      integer(call.step);
    }
    text(row.activity);
    ranks(row.waits_for);
  }
}

void WireWriter::unchecked(const std::vector<Unchecked>& values) {
  integer(std::ssize(values));
  for (const auto& [subject, reason] : values) {
    text(subject);
    text(reason);
  }
}

void WireWriter::layouts(const std::vector<std::pair<std::string, Placements>>& values) {
  integer(std::ssize(values));
  for (const auto& [name, placements] : values) {
    text(name);
    text(to_string(placements));
  }
}

std::string_view WireReader::take(int64_t count) {
  if (count < 0 || count > std::ssize(rest_)) throw Error("a message from another process is cut short");
  const std::string_view taken = rest_.substr(0, static_cast<size_t>(count));
  rest_.remove_prefix(taken.size());
  return taken;
}

int64_t WireReader::integer() {
  int64_t value = 0;
  std::memcpy(&value, take(sizeof value).data(), sizeof value);
  return value;
}

std::string WireReader::text() { return std::string(take(integer())); }

std::vector<int> WireReader::ranks() {
  std::vector<int> values(static_cast<size_t>(integer()));
  for (int& value : values) value = static_cast<int>(integer());
  return values;
}

Tensor WireReader::tensor() {
  const int64_t ndim = integer();
  if (ndim < 0) return {};
  const auto dtype = static_cast<DType>(integer());
  Shape shape(static_cast<size_t>(ndim));
  for (int64_t& size : shape) size = integer();
  Tensor value = Tensor::empty(shape, dtype);
  std::memcpy(value.data(), take(value.bytes()).data(), static_cast<size_t>(value.bytes()));
  return value;
}

Failure WireReader::failure() {
  Failure value;
  value.kind = static_cast<FailureKind>(integer());
  value.line = static_cast<int>(integer());
  value.ranks = ranks();
  value.message = text();
  value.details.resize(static_cast<size_t>(integer()));
  for (auto& [label, detail] : value.details) {
    label = text();
    detail = text();
  }
  value.refused_unsharded = integer() != 0;
  value.cause = static_cast<FailureCause>(integer());
  value.timeline.resize(static_cast<size_t>(integer()));
  for (RankTimeline& row : value.timeline) {
    row.rank = static_cast<int>(integer());
    row.calls.resize(static_cast<size_t>(integer()));
    for (TimelineCall& call : row.calls) call = {text(), text(), static_cast<int>(integer()), integer()};
    row.activity = text();
    row.waits_for = ranks();
  }
  return value;
}

std::vector<Unchecked> WireReader::unchecked() {
  std::vector<Unchecked> values(static_cast<size_t>(integer()));
  for (Unchecked& value : values) value = {text(), text()};
  return values;
}

std::vector<std::pair<std::string, Placements>> WireReader::layouts() {
  std::vector<std::pair<std::string, Placements>> values(static_cast<size_t>(integer()));
  for (auto& value : values) value = {text(), parse_placements(text())};
  return values;
}

}  // namespace shardsim
