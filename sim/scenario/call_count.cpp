#include "sim/scenario/call_count.hpp"

#include <algorithm>
#include <unordered_map>

#include "sim/scenario/node.hpp"

namespace shardsim {
namespace {

constexpr int64_t kMaxCallsOfOwnOp = int64_t{1} << 18;
/// The run refuses a call whose bodies nest deeper, or form a cycle.
constexpr int kDeepestNesting = 64;

class CallCounter {
 public:
  CallCounter(const std::vector<OwnOp>& ops, const Registry& registry) : registry_(registry) {
    for (const OwnOp& op : ops) {
      if (!op.body.empty()) bodies_[registry.find(parse_schema(op.schema).qualified_name())] = &op.body;
    }
  }

  /// The calls that its body makes, with those of their bodies.
  int64_t calls_inside(const Op& op, int depth) {
    const auto body = bodies_.find(&op);
    if (body == bodies_.end() || depth > kDeepestNesting) return 0;
    if (const auto [known, is_new] = counts_.try_emplace(&op, 0); !is_new) return known->second;
    int64_t calls = 0;
    for (const Line& line : *body->second) calls += calls_of(line.statement.value, depth);
    if (calls > kMaxCallsOfOwnOp) {
      reject_at(body->second->front().file_line, "one call of {} stands for {} calls, past the limit of {}", op.name,
                calls, kMaxCallsOfOwnOp);
    }
    return counts_[&op] = calls;
  }

 private:
  int64_t calls_of(const Expression& expression, int depth) {
    int64_t calls = expression.kind == Expression::Kind::redistribute ? 1 : 0;
    if (expression.kind == Expression::Kind::call && registry_.knows(expression.name)) {
      for (const Op* overload : registry_.overloads(expression.name))
        calls = std::max(calls, 1 + calls_inside(overload->base_or_self(), depth + 1));
    }
    for (const Expression& operand : expression.operands) calls += calls_of(operand, depth);
    return calls;
  }

  const Registry& registry_;
  std::unordered_map<const Op*, const Program*> bodies_;
  /// Zero while an op is being counted.
  std::unordered_map<const Op*, int64_t> counts_;
};

}  // namespace

void check_call_counts(const std::vector<OwnOp>& ops, const Registry& registry) {
  CallCounter counter(ops, registry);
  for (const OwnOp& op : ops) counter.calls_inside(*registry.find(parse_schema(op.schema).qualified_name()), 0);
}

}  // namespace shardsim
