// Where ranks ran different statements there are no common steps. The majority's statement is then one step, whose
// results are the names that the line mentions.

#include <algorithm>
#include <map>
#include <unordered_map>

#include "propagator/arguments.hpp"
#include "sim/runtime/minority.hpp"
#include "sim/verify/judge.hpp"
#include "sim/verify/rank_program.hpp"
#include "sim/verify/rehearsal.hpp"
#include "sim/verify/step_judge.hpp"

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

void flatten(const Value& value, Values& items) {
  if (value.is_tensor() || value.is_number()) items.push_back(value);
  for (size_t i = 0; value.is_list() && i < value.items().size(); ++i) flatten(value.items()[i], items);
}

/// The tensor or number at `index` under a name; `None` if there is none.
Value item_at(const Value* bound, size_t index) {
  Values items;
  if (bound != nullptr) flatten(*bound, items);
  return index < items.size() ? items[index] : Value();
}

bool nests_calls(const Expression& expression, bool inside_call = false) {
  const bool is_call = expression.kind == Expression::Kind::call;
  return (is_call && inside_call) ||
         std::any_of(expression.operands.begin(), expression.operands.end(), [&](const Expression& operand) {
           return nests_calls(operand, inside_call || is_call || expression.kind == Expression::Kind::redistribute);
         });
}

/// The position of each step of the first report in `other`, matched by hash and in order; or -1.
std::vector<int> align_steps(const LineReport& first, const LineReport& other) {
  std::unordered_map<uint64_t, std::vector<int>> waiting;
  for (auto index = static_cast<int>(other.step_hashes.size()); index-- > 0;)
    waiting[other.step_hashes[index]].push_back(index);
  std::vector<int> positions(first.steps.size(), -1);
  for (size_t index = 0; index < positions.size(); ++index) {
    if (&other == &first) {
      positions[index] = static_cast<int>(index);
    } else if (std::vector<int>& same = waiting[first.step_hashes[index]]; !same.empty()) {
      positions[index] = same.back();
      same.pop_back();
    }
  }
  return positions;
}

/// The complete floats that came of steps which all ranks did, whichever branch they took.
std::vector<Assembled> values_on_the_way(const std::vector<LineReport>& reports) {
  std::vector<std::vector<int>> positions;
  for (const LineReport& report : reports) positions.push_back(align_steps(reports[0], report));
  std::unordered_map<int, Tensor> magnitudes;
  std::vector<Assembled> values;
  for (size_t index = 0; index < reports[0].steps.size(); ++index) {
    if (std::any_of(positions.begin(), positions.end(), [&](const auto& own) { return own[index] < 0; })) continue;
    const Step& step = reports[0].steps[index];
    for (size_t i = 0; i < step.outputs.size(); ++i) {
      const TensorSpec& spec = step.outputs[i].spec;
      if (!spec.meta.defined() || !is_floating(spec.meta.dtype())) continue;
      const Tensors pieces = collect_pieces(spec, reports, [&](const LineReport& r) -> const Tensors& {
        return r.steps[positions[&r - reports.data()][index]].outputs[i].pieces;
      });
      if (check_pieces(spec, pieces)) continue;
      Assembled value = assemble(spec, pieces);
      if (step.kind == Step::Kind::move && !value.was_pending) value.magnitude = magnitudes[step.inputs[0]];
      magnitudes[step.outputs[i].id] = value.magnitude;
      if (!value.was_pending) values.push_back(std::move(value));
    }
  }
  return values;
}

/// One tensor or number of a sighting.
struct Shown {
  const Sighting* sighting;
  size_t index;
  Sharded held;

  bool is_base() const { return sighting->shows_base[index]; }
};

std::vector<Shown> list_shown(const std::vector<LineReport>& reports) {
  std::vector<Shown> shown;
  for (size_t name = 0; name < reports[0].sightings.size(); ++name) {
    require_same_metadata(reports, name);
    const Sighting& sighting = reports[0].sightings[name];
    for (size_t i = 0; i < sighting.shown.size(); ++i) {
      const TensorSpec& spec = sighting.shown[i].spec;
      Tensors pieces = collect_pieces(
          spec, reports, [&](const LineReport& r) -> const Tensors& { return r.sightings[name].shown[i].pieces; });
      shown.push_back(
          {&sighting, i, {spec, std::move(pieces), (sighting.shows_base[i] ? "the base of " : "") + sighting.name}});
    }
  }
  return shown;
}

/// The majority's statement as a call for the step judge. Its results are the shown tensors, then its operands.
class StatementCall {
 public:
  StatementCall(PlainTracer& reference, Rehearsal& rehearsal, const Statement* statement,
                const std::vector<Shown>& shown, std::vector<Assembled> inputs, bool rounds_unseen)
      : reference_(reference), rehearsal_(rehearsal), statement_(statement), shown_(shown) {
    call_.inputs = std::move(inputs);
    call_.run = [this](const Tensors& values, bool in_float64) { return run(statement_, values, in_float64); };
    call_.rounds_unseen = rounds_unseen;
  }

  Tensors before() { return run(nullptr, input_values(), false); }
  Tensors after() { return run(statement_, input_values(), false); }

  StepVerdict judge(std::vector<Sharded> results) {
    results.resize(after().size());
    return judge_step(call_, results);
  }

  /// Goes on from the ranks' own value of each operand that is right within rounding, as the judge does from step to
  /// step. False if there is none.
  bool adopt_operands(const std::vector<Assembled>& candidates) {
    WholeCall lenient = call_;
    lenient.rounds_unseen = true;
    const size_t inputs = call_.inputs.size();
    Tensors results = after();
    for (size_t output = shown_.size(); output < results.size(); ++output) {
      const Tensor operand = results[output];
      const auto is_exact_input = [&](const Assembled& input) {
        return !input.was_pending && input.value.shares_storage(operand);
      };
      const auto stands_for_it = [&](const Assembled& candidate) {
        return candidate.value.shape() == operand.shape() && candidate.value.dtype() == operand.dtype() &&
               !compare_result(lenient, static_cast<int>(output), candidate, operand);
      };
      if (std::any_of(call_.inputs.begin(), call_.inputs.end(), is_exact_input)) continue;
      const auto found = std::find_if(candidates.begin(), candidates.end(), stands_for_it);
      if (found == candidates.end() || identical(found->value, operand)) continue;
      rehearsal_.pin(output - shown_.size());
      call_.inputs.push_back({found->value});
      lenient.inputs = call_.inputs;
      results = after();
    }
    return call_.inputs.size() > inputs;
  }

 private:
  Tensors input_values() const {
    Tensors values;
    for (const Assembled& input : call_.inputs) values.push_back(input.value);
    return values;
  }

  Tensors run(const Statement* statement, const Tensors& inputs, bool in_float64) {
    rehearsal_.run(statement, inputs, in_float64);
    Tensors results;
    for (const Shown& shown : shown_) {
      const Value item = item_at(rehearsal_.find(shown.sighting->name), shown.index);
      results.push_back(item.is_none()     ? Tensor()
                        : item.is_number() ? Tensor::full({}, item.number(), item.number().dtype())
                        : shown.is_base()  ? reference_.base_value(item.tensor())
                                           : reference_.value(item.tensor()));
    }
    results.insert(results.end(), rehearsal_.operands().begin(), rehearsal_.operands().end());
    return results;
  }

  PlainTracer& reference_;
  Rehearsal& rehearsal_;
  const Statement* statement_;
  const std::vector<Shown>& shown_;
  WholeCall call_;
};

bool is_same_tensor(const Tensor& a, const Tensor& b) {
  return a.defined() && b.defined() && a.data() == b.data() && a.shape() == b.shape() && a.strides() == b.strides();
}

void require_pass(StepVerdict verdict) {
  if (verdict.failure) throw RunFailed(std::move(*verdict.failure));
}

/// A rank that skips the line rounds nothing, so it must hold exactly what the others would have left it.
void require_exact_where_skipped(const Line& line, const Sharded& held, const Tensor& want) {
  const TensorSpec& spec = held.spec;
  if (has_partial(spec.placements)) return;
  Tensors pieces(held.pieces.size());
  bool any_skips = false;
  for (int rank = 0; rank < std::ssize(pieces); ++rank) {
    if (line.statement_for(rank) != nullptr) continue;
    pieces[first_replica(spec, rank)] = held.pieces[rank];
    any_skips = true;
  }
  if (!any_skips) return;
  for (int rank = 0; rank < std::ssize(pieces); ++rank) {
    const int first = first_replica(spec, rank);
    if (!pieces[first].defined())
      pieces[first] = take_piece(want, layout_of(want.shape(), spec.mesh, spec.placements, rank));
    pieces[rank] = pieces[first];
  }
  require_pass(judge_move({want}, {spec, pieces}, held.name));
}

/// What the ranks hold of each shown tensor, once it is found right. The rehearsal is left at the statement's results.
StepVerdict judge_statement(const Line& line, const std::vector<LineReport>& reports, StatementCall& call,
                            const std::vector<Shown>& shown) {
  const Tensors before = call.before();
  const Tensors after = call.after();
  std::vector<Sharded> changed(shown.size());
  for (size_t i = 0; i < shown.size(); ++i) {
    if (is_same_tensor(before[i], after[i])) {
      require_pass(judge_move({after[i]}, shown[i].held, shown[i].held.name));
    } else if (after[i].defined()) {
      changed[i] = shown[i].held;
    }
  }
  StepVerdict verdict = call.judge(changed);
  if (verdict.failure && verdict.failure->kind == FailureKind::wrong_result &&
      call.adopt_operands(values_on_the_way(reports)))
    verdict = call.judge(changed);
  require_pass(verdict);
  for (size_t i = 0; i < shown.size(); ++i) {
    if (changed[i].spec.meta.defined()) require_exact_where_skipped(line, changed[i], after[i]);
  }
  call.after();
  return verdict;
}

}  // namespace

std::optional<Failure> Judge::try_rules_of_branch(const LineReport& report) {
  for (const Step& step : report.steps) {
    if (step.kind == Step::Kind::write) break;
    const auto is_known = [&](int id) { return known_.contains(id) && !known_.at(id).is_hidden; };
    if (step.kind != Step::Kind::op || !std::all_of(step.inputs.begin(), step.inputs.end(), is_known)) continue;
    std::optional<Failure> failure = try_users_rule(step);
    if (!failure) continue;
    add_context(*failure, step);
    return failure;
  }
  return std::nullopt;
}

void Judge::verify_by_names(const Line& line, const Reports& reports) {
  const LineReport& own = reports[0];
  const std::vector<Shown> shown = list_shown(reports);
  const std::optional<Failure> lucky_rule = try_rules_of_branch(own);

  Rehearsal::Names names;
  std::vector<int> ids;
  std::vector<Assembled> inputs;
  const auto as_input = [&](TensorRef id) {
    const Known& known = known_.at(ids.emplace_back(id.id));
    const Tensor base = reference_.base_value(known.ref);
    const bool is_base = is_same_tensor(base, reference_.value(known.ref));
    inputs.push_back({base, is_base ? known.magnitude : Tensor(), has_partial(known.spec.placements)});
    return known.ref;
  };
  for (const auto& [name, value] : own.before) names.emplace_back(name, map_tensors(value, as_input));
  const Provenance provenance = derived_from(ids);

  const std::vector<const Statement*> statements = statements_of(line);
  // A number no longer tells the dtype that it was rounded to.
  const bool rounds_unseen =
      std::any_of(statements.begin(), statements.end(), [](const Statement* s) { return nests_calls(s->value); }) ||
      std::any_of(inputs.begin(), inputs.end(), [](const Assembled& input) { return input.was_pending; }) ||
      std::any_of(shown.begin(), shown.end(), [](const Shown& s) { return s.sighting->shown[s.index].id < 0; });
  int world_size = 0;
  for (const LineReport& report : reports) world_size += static_cast<int>(report.ranks.size());
  Rehearsal rehearsal(reference_, std::move(names), random_key_of(seed_, line.number));
  StatementCall call(reference_, rehearsal, majority_statement(line, world_size), shown, std::move(inputs),
                     rounds_unseen);
  StepVerdict verdict;
  try {
    verdict = judge_statement(line, reports, call, shown);
  } catch (const Refusal& refusal) {
    throw RunFailed({.kind = FailureKind::refused, .message = refusal.what()});
  }
  if (lucky_rule) throw RunFailed(*lucky_rule);
  note_unchecked(verdict.unchecked);

  // Tensors that rank 0 made on the way may be the hidden bases of its results.
  for (const Step& step : own.steps) {
    for (const Snapshot& output : step.outputs) {
      if (output.id >= 0 && !known_.contains(output.id)) remember_hidden(output);
    }
  }
  for (size_t i = 0; i < shown.size(); ++i) {
    const std::string& name = shown[i].sighting->name;
    const Value item = item_at(rehearsal.find(name), shown[i].index);
    if (!item.is_tensor()) continue;
    const auto bound = std::find_if(own.after.begin(), own.after.end(), [&](const auto& b) { return b.first == name; });
    adopt(item_at(&bound->second, shown[i].index).tensor().id, item.tensor(), shown[i].is_base(), verdict.results[i],
          provenance);
  }
}

void Judge::adopt(int id, TensorRef tensor, bool is_base, const Assembled& got, const Provenance& provenance) {
  Known known = known_.at(id);
  if (got.value.defined() && is_base) reference_.replace_base_value(tensor, got.value);
  if (got.value.defined() && !is_base) {
    if (!identical(got.value, reference_.value(tensor))) reference_.write(tensor, got.value);
    known.magnitude = got.magnitude;
  }
  if (got.value.defined() || known.is_hidden) known.provenance = provenance;
  known.ref = reference_.duplicate(tensor);
  known.is_hidden = false;
  remember(id, std::move(known));
}

}  // namespace shardsim
