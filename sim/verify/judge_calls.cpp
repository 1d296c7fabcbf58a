// The steps between `enter` and `leave` are what lowering made of a call, and each was verified as such. Here they are
// held to the call as it was written.

#include <algorithm>
#include <list>
#include <memory>
#include <unordered_map>
#include <utility>

#include "sim/verify/as_written.hpp"
#include "sim/verify/judge.hpp"

namespace shardsim {

struct Judge::OpenCall {
  const Step* entered;
  /// By slot, as they were.
  std::vector<Assembled> inputs;
  /// The base calls that ran.
  std::vector<const Step*> ran = {};
  /// The ids of the values that each tensor took, in order.
  std::unordered_map<int, std::list<int>> writes = {};
  /// For a tensor that is another one moved or cast, that one.
  std::unordered_map<int, int> origins = {};

  bool stems_from(int id, int ancestor) const {
    while (id != ancestor) {
      const auto found = origins.find(id);
      if (found == origins.end()) return false;
      id = found->second;
    }
    return true;
  }

  bool is_run_of(const Step& step, const CallPart& part) const {
    const auto takes = [&](int id, int slot) { return stems_from(id, entered->inputs[slot]); };
    return &step.call.op() == &part.call.op() && step.call.arguments() == part.call.arguments() &&
           std::equal(step.inputs.begin(), step.inputs.end(), part.slots.begin(), part.slots.end(), takes);
  }

  /// Crosses out the write of `output` to the tensor in `slot`. False if it never got there.
  bool take_write(const Step& left, int slot, int output) {
    if (const auto found = writes.find(entered->inputs[slot]); found != writes.end()) {
      std::list<int>& values = found->second;
      const auto value = std::find_if(values.begin(), values.end(), [&](int id) { return stems_from(id, output); });
      if (value != values.end()) {
        values.erase(value);
        return true;
      }
    }
    // An in-place view, or an `out=` tensor that was resized, becomes the output itself.
    return stems_from(left.inputs[slot], output);
  }

  /// Whether the ranks ran just the base calls that the schema asks for, and put each output where it belongs.
  bool went_by_the_schema(const Step& left) {
    auto next = ran.begin();
    auto returned = left.parts.begin();
    for (const CallPart& part : parts_of(entered->call)) {
      next = std::find_if(next, ran.end(), [&](const Step* step) { return is_run_of(*step, part); });
      if (next == ran.end()) return false;
      const Step& step = **next++;
      std::vector<int> outputs = step.parts;
      for (const Snapshot& output : step.outputs) outputs.push_back(output.id);
      std::vector<int> results = outputs;
      for (const CallPart::Write& write : part.writes) {
        if (write.output >= outputs.size()) return false;
        if (outputs[write.output] < 0) continue;
        if (!take_write(left, write.slot, outputs[write.output])) return false;
        if (results[write.output] == outputs[write.output]) results[write.output] = left.inputs[write.slot];
      }
      for (size_t i = 0; i < results.size() && returned != left.parts.end(); ++i) {
        // A number has no id.
        if (const int id = *returned++; id >= 0 && id != results[i]) return false;
      }
    }
    return std::all_of(writes.begin(), writes.end(), [](const auto& entry) { return entry.second.empty(); });
  }
};

void Judge::enter_call(const Step& step) {
  open_calls_.push_back(std::make_shared<OpenCall>(OpenCall{&step, assembled(step.inputs)}));
}

void Judge::note_in_call(const Step& step) {
  if (open_calls_.empty()) return;
  OpenCall& open = *open_calls_.back();
  if (step.kind == Step::Kind::write) open.writes[step.inputs[0]].push_back(step.inputs[1]);
  if (step.kind == Step::Kind::op || step.kind == Step::Kind::composite) open.ran.push_back(&step);
  const bool casts = step.kind == Step::Kind::op && step.call.op().name == "aten._to_copy.default";
  if (casts || step.kind == Step::Kind::move) open.origins.emplace(step.outputs[0].id, step.inputs[0]);
}

void Judge::leave_call(const Step& step) {
  const std::shared_ptr<OpenCall> open = std::move(open_calls_.back());
  open_calls_.pop_back();
  if (open->went_by_the_schema(step)) return;

  // They did something else, so the values decide.
  const Call& call = open->entered->call;
  const std::vector<bool> writable = writable_slots(call);
  const WholeCall whole = call_as_written(reference_.registry(), call, open->inputs, step.parts.size());
  std::vector<int> ids = step.inputs;
  ids.insert(ids.end(), step.parts.begin(), step.parts.end());
  std::vector<Sharded> results(ids.size());
  for (size_t i = 0; i < ids.size(); ++i) {
    const bool is_argument = i < writable.size();
    if (ids[i] < 0 || (is_argument && !writable[i] && !open->writes.contains(ids[i]))) continue;
    results[i] = {known_.at(ids[i]).spec,
                  {},
                  is_argument ? fmt::format("tensor argument {} after the call", i) : "its result",
                  assembled(ids[i])};
  }
  StepVerdict verdict = judge_step(whole, results);
  if (!verdict.failure) return;
  verdict.failure->message = "the call did not run as it is written: " + verdict.failure->message;
  verdict.failure->details.insert(verdict.failure->details.begin(), {"op", call.op().name});
  throw RunFailed(std::move(*verdict.failure));
}

}  // namespace shardsim
