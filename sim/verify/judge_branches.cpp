// Where ranks ran different statements there are no common steps to verify. The judge then runs the
// majority's statement itself, and looks at every name that the line mentions.

#include <algorithm>
#include <map>

#include "sim/runtime/minority.hpp"
#include "sim/scenario/interpreter.hpp"
#include "sim/verify/judge.hpp"
#include "sim/verify/rank_program.hpp"

namespace shardsim {
namespace {

void require_same_metadata(const std::vector<LineReport>& reports, size_t index) {
  std::map<std::string, std::vector<int>> by_metadata;
  for (const LineReport& report : reports) {
    std::vector<int>& ranks = by_metadata[report.sightings[index].metadata];
    ranks.insert(ranks.end(), report.ranks.begin(), report.ranks.end());
  }
  if (by_metadata.size() == 1) return;
  const std::string& name = reports[0].sightings[index].name;
  Failure failure{.kind = FailureKind::divergence, .message = fmt::format("ranks disagree on what '{}' is", name)};
  std::vector<std::vector<int>> groups;
  for (auto& [metadata, ranks] : by_metadata) {
    std::sort(ranks.begin(), ranks.end());
    failure.details.emplace_back(describe_ranks(ranks), fmt::format("{} is {}", name, metadata));
    groups.push_back(ranks);
  }
  failure.ranks = minority_ranks(groups);
  throw RunFailed(std::move(failure));
}

Value map_tensors(const Value& value, FunctionRef<TensorRef(TensorRef)> map) {
  if (value.is_tensor()) return map(value.tensor());
  if (!value.is_list()) return value;
  Values items;
  for (const Value& item : value.items()) items.push_back(map_tensors(item, map));
  return Value::list(std::move(items));
}

void flatten(const Value& value, Values& items) {
  if (value.is_tensor() || value.is_number()) items.push_back(value);
  for (size_t i = 0; value.is_list() && i < value.items().size(); ++i) flatten(value.items()[i], items);
}

}  // namespace

void Judge::verify_by_names(const Line& line, const Reports& reports) {
  const LineReport& own = reports[0];
  for (size_t index = 0; index < own.sightings.size(); ++index) require_same_metadata(reports, index);

  int world_size = 0;
  for (const LineReport& report : reports) world_size += static_cast<int>(report.ranks.size());
  Interpreter interpreter(reference_);
  for (const auto& [name, value] : own.before) {
    interpreter.bind(name,
                     map_tensors(value, [&](TensorRef id) { return reference_.duplicate(known_.at(id.id).ref); }));
  }
  reference_.set_random_key(random_key_of(seed_, line.number));
  try {
    if (const Statement* statement = majority_statement(line, world_size)) interpreter.execute(*statement);
  } catch (const Refusal& refusal) {
    throw RunFailed({.kind = FailureKind::refused, .message = refusal.what()});
  }

  // Tensors that rank 0 made on the way may be the hidden bases of its results. No one has judged them yet.
  for (const Step& step : own.steps) {
    for (const Snapshot& output : step.outputs) {
      if (output.id >= 0 && !known_.contains(output.id)) remember(output.id, {reference_.add({}), output.spec});
    }
  }
  for (size_t index = 0; index < own.sightings.size(); ++index) {
    const std::string& name = own.sightings[index].name;
    const Value* wanted = interpreter.find(name);
    if (wanted == nullptr) continue;
    verify_sighting(reports, index, *wanted);
  }
  for (const Sighting& sighting : own.sightings) interpreter.forget(sighting.name);
}

void Judge::verify_sighting(const Reports& reports, size_t index, const Value& wanted) {
  const LineReport& own = reports[0];
  const Sighting& sighting = own.sightings[index];
  Values items;
  flatten(wanted, items);
  Values ids;
  flatten(
      std::find_if(own.after.begin(), own.after.end(), [&](const auto& bound) { return bound.first == sighting.name; })
          ->second,
      ids);
  for (size_t i = 0; i < sighting.shown.size(); ++i) {
    const Snapshot& shown = sighting.shown[i];
    const Value& item = items.at(i);
    const bool is_base = sighting.shows_base[i];
    const Tensor want = item.is_number() ? Tensor::full({}, item.number(), item.number().dtype())
                        : is_base        ? reference_.base_value(item.tensor())
                                         : reference_.value(item.tensor());
    const Tensors pieces = collect_pieces(
        shown.spec, reports, [&](const LineReport& r) -> const Tensors& { return r.sightings[index].shown[i].pieces; });
    const Assembled got = read_pieces(shown.spec, pieces, want);
    // A number no longer tells the dtype that it was computed in.
    const DType dtype = item.is_number() && is_floating(want.dtype()) ? DType::float32 : want.dtype();
    if (const auto difference = compare_within(got.value, want, dtype);
        difference && compare_moved(got, {want}, shown.spec.mesh.size())) {
      throw RunFailed(
          wrong_elements(shown.spec, *difference, is_base ? "the base of " + sighting.name : sighting.name));
    }
    if (item.is_number()) continue;
    if (!identical(got.value, want)) {
      if (is_base) {
        reference_.replace_base_value(item.tensor(), got.value);
      } else {
        reference_.write(item.tensor(), got.value);
      }
    }
    Known known = known_.at(ids[i].tensor().id);
    known.ref = reference_.duplicate(item.tensor());
    known.completed = {};
    if (!is_base) known.magnitude = got.magnitude;
    remember(ids[i].tensor().id, std::move(known));
  }
}

}  // namespace shardsim
