#include "sim/checker/check_outcome.hpp"

#include <algorithm>

#include "sim/checker/replay.hpp"
#include "sim/checker/rule_file.hpp"
#include "sim/report/terminal.hpp"
#include "sim/scenario/writer.hpp"
#include "sim/verify/run.hpp"

namespace shardsim {
namespace {

constexpr int kSamplesForGivenRules = 48;
constexpr int64_t kMostValuesInJson = 4096;

Node values_json(const Tensor& tensor) {
  if (!tensor.defined() || tensor.numel() > kMostValuesInJson) return {};
  Node values = Node::list();
  if (is_floating(tensor.dtype())) {
    for (const double value : tensor.to_doubles()) values.add(value);
  } else {
    for (const int64_t value : tensor.to_integers()) values.add(value);
  }
  return values;
}

Node tensor_json(const HeldTensor& tensor, const Tensor& like) {
  Node shape = Node::list();
  for (const int64_t size : like.shape()) shape.add(size);
  Node placements = Node::list();
  for (const Placement& placement : tensor.placements) placements.add(to_string(placement));
  Node locals = Node::list();
  for (const Tensor& piece : tensor.pieces) locals.add(values_json(piece));
  return Node::map()
      .set("name", tensor.name)
      .set("shape", shape)
      .set("dtype", to_string(like.dtype()))
      .set("placements", placements)
      .set("values", values_json(tensor.value))
      .set("locals", locals);
}

Node counterexample_json(const Counterexample& found) {
  Node mesh = Node::list();
  for (const MeshAxis& axis : found.mesh.axes()) mesh.add(axis.size);
  Node inputs = Node::list();
  std::vector<std::string> names;
  for (const HeldTensor& input : found.inputs) {
    inputs.add(tensor_json(input, input.value));
    names.push_back(input.name);
  }
  return Node::map()
      .set("call", to_string(found.call, names))
      .set("mesh", mesh)
      .set("inputs", inputs)
      .set("result", found.want.defined() ? tensor_json(found.got, found.want) : Node())
      .set("got", values_json(found.got.value))
      .set("want", values_json(found.want))
      .set("kind", to_string(found.kind))
      .set("message", found.message)
      .set("condition", found.condition.empty() ? Node() : Node(found.condition));
}

std::string what_was_tried(const RuleReport& report) {
  std::vector<std::string> meshes = report.meshes;
  std::sort(meshes.begin(), meshes.end(),
            [](const auto& a, const auto& b) { return std::pair(a.size(), a) < std::pair(b.size(), b); });
  std::string text;
  for (const std::string& mesh : meshes) text += (text.empty() ? "" : ", ") + mesh;
  return fmt::format("{} on {} {}", counted(report.trials, "trial"), meshes.size() == 1 ? "mesh" : "meshes", text);
}

/// Turns the reports on an op's rules into its row.
class RowWriter {
 public:
  RowWriter(const Registry& registry, std::vector<OwnOp> own_ops, const RowOptions& options, Outcome& outcome)
      : registry_(registry), own_ops_(std::move(own_ops)), options_(options), outcome_(outcome) {}

  /// `given` is the rule, if it is not the op's own.
  void add(const RuleReport& report, Verdict expected, const Rule* given) {
    trials_ += report.trials;
    add_unchecked(report.unchecked);
    if (report.verdict == Verdict::untested) return add_untested(report);
    rules_.add(Node::map()
                   .set("rule", report.rule)
                   .set("verdict", to_string(report.verdict))
                   .set("counterexample", report.counterexample ? counterexample_json(*report.counterexample) : Node())
                   .set("trials", report.trials));
    ++(report.verdict == Verdict::holds ? holding_ : refuted_);
    if (report.counterexample && options_.replays) add_replay(report, given);

    if (report.verdict != expected) {
      const bool refuted = report.verdict == Verdict::refuted;
      add_finding(fmt::format("{}: {}", refuted ? "refuted" : "not refuted", report.rule),
                  refuted ? to_string(*report.counterexample) : "It survived " + what_was_tried(report) + '.');
    } else if (options_.verbose && report.counterexample) {
      const std::string& condition = report.counterexample->condition;
      notes_ +=
          fmt::format("refuted, as expected: {}{}\n", report.rule, condition.empty() ? "" : "  (" + condition + ")");
    } else if (options_.verbose) {
      notes_ += fmt::format("holds: {}  ({})\n", report.rule, what_was_tried(report));
    }
  }

  void add(const StrategyReport& report, Node& json) {
    for (const RuleReport& rule : report.rules) add(rule, Verdict::holds, nullptr);
    Node missing = Node::list();
    for (const KeyFault& fault : report.key_faults) {
      add_finding(fmt::format("cache key lacks '{}'", fault.argument), fault.message);
      missing.add(Node::map().set("argument", fault.argument).set("message", fault.message));
    }
    json.set("calls", report.calls).set("runs", report.runs).set("cache_key", missing);
    add_unchecked(report.unchecked);
    if (report.calls == 0) add_unchecked({{outcome_.row.name, "no call of this op could be drawn; give it samples"}});
    scope_ = fmt::format(" of {}", counted(report.calls, "call"));
    trials_ += report.runs;
  }

  /// A file's rules must all be exercised; of an op's, those that its samples never reach are only listed.
  void finish(bool all_must_be_tested, Node& json) {
    Row& row = outcome_.row;
    const size_t untested = untested_.items("").size();
    const bool unverified = trials_ == 0 || (all_must_be_tested && untested > 0);
    row.status = !row.findings.empty() ? Row::Status::fail : unverified ? Row::Status::untested : Row::Status::pass;
    row.message = fmt::format("{} {}", counted(holding_, "rule"), holding_ == 1 ? "holds" : "hold");
    if (refuted_ > 0) row.message += fmt::format(", {} refuted", refuted_);
    if (untested > 0) row.message += fmt::format(", {} untested", untested);
    row.message += fmt::format("; {}{}", counted(trials_, "trial"), scope_);
    const std::string label = row.status == Row::Status::pass   ? paint(Color::green, "PASS")
                              : row.status == Row::Status::fail ? paint(Color::red, "FAIL")
                                                                : paint(Color::yellow, "UNTESTED");
    outcome_.text = fmt::format("{} {}  {}\n{}", label, printable(row.name), paint(Color::dim, row.message),
                                indented(notes_ + row.details, "  "));
    json.set("rules", rules_).set("untested", untested_);
  }

 private:
  void add_unchecked(const std::vector<Unchecked>& entries) {
    outcome_.row.unchecked.insert(outcome_.row.unchecked.end(), entries.begin(), entries.end());
  }

  void add_untested(const RuleReport& report) {
    untested_.add(Node::map().set("rule", report.rule).set("reason", report.passed_over));
    outcome_.row.unchecked.push_back({report.rule, report.passed_over});
  }

  void add_finding(const std::string& finding, const std::string& details) {
    outcome_.row.findings.push_back(finding);
    outcome_.row.details += finding + '\n' + indented(details, "  ");
  }

  void add_replay(const RuleReport& report, const Rule* given) {
    Scenario scenario = replay_of(*report.counterexample, fmt::format("{} with {}", outcome_.row.name, report.rule));
    scenario.description = report.counterexample->message;
    scenario.ops = own_ops_;
    // An op's own rule is spelled out only if the propagator would choose another, so that mending the op
    // mends the replay.
    if (given || (!report.whole_mesh && ScenarioRunner(registry_, {}).run(scenario).status == Status::pass)) {
      scenario.rules = {{report.counterexample->call.op().name, {given ? *given : parse_rule(report.rule)}}};
    }
    outcome_.scenarios += "---\n" + to_yaml(scenario);
  }

  const Registry& registry_;
  std::vector<OwnOp> own_ops_;
  const RowOptions& options_;
  Outcome& outcome_;
  Node rules_ = Node::list();
  Node untested_ = Node::list();
  std::string notes_;
  std::string scope_;
  int64_t holding_ = 0;
  int64_t refuted_ = 0;
  int64_t trials_ = 0;
};

void check_file(const Node& root, const RuleFile& file, const RowOptions& options, Outcome& outcome, Node& json) {
  const Registry& registry = *file.registry;
  RowWriter writer(registry, file.own_ops, options, outcome);
  if (file.rules.empty() && file.unsound.empty()) {
    const StrategyOptions effort{.seed = options.seed, .meshes = file.meshes};
    writer.add(
        file.example ? check_strategy(registry, *file.example, effort) : check_strategy(registry, *file.op, effort),
        json);
    return writer.finish(false, json);
  }
  const std::vector<Example> examples = file.examples(options.seed, kSamplesForGivenRules);
  const auto check = [&](const char* key, const Rules& rules, Verdict expected) {
    if (rules.empty()) return;
    std::vector<RuleReport> reports;
    at_line(root.find(key)->line(), "",
            [&] { reports = check_rules(registry, examples, rules, {.seed = options.seed, .meshes = file.meshes}); });
    for (size_t index = 0; index < rules.size(); ++index) writer.add(reports[index], expected, &rules[index]);
  };
  check("rules", file.rules, Verdict::holds);
  check("unsound", file.unsound, Verdict::refuted);
  writer.finish(true, json);
}

}  // namespace

Outcome check_record(const Registry& registry, const Record& record, const RowOptions& options) {
  return guarded(record, options.filter, [&](const Node& root, Outcome& outcome, Node& json) {
    check_file(root, read_rule_file(root, registry), options, outcome, json);
  });
}

Outcome check_op(const Registry& registry, const Op& op, int calls, const RowOptions& options) {
  return guarded(op.name, {}, [&](Outcome& outcome, Node& json) {
    RowWriter writer(registry, {}, options, outcome);
    writer.add(check_strategy(registry, op, {.seed = options.seed, .calls = calls}), json);
    writer.finish(false, json);
  });
}

}  // namespace shardsim
