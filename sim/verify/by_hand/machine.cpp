#include "sim/verify/by_hand/machine.hpp"

#include <algorithm>
#include <unordered_set>

#include "sim/scenario/limits.hpp"
#include "sim/verify/by_hand/numbers.hpp"
#include "tensor/random.hpp"

namespace shardsim::by_hand {
namespace {

using Kind = Instruction::Kind;

const Scalar& number_of(const Item& item) {
  if (item.plain.is_number()) return item.plain.number();
  refuse("expected a number, but found {}{}", describe(item),
         item.handle ? "; write operators as calls, such as add(a, b), or use _local_scalar_dense(t)" : "");
}

int nesting_of(const Item& item) {
  int deepest = 0;
  for (size_t i = 0; item.list && i < item.list->items.size(); ++i)
    deepest = std::max(deepest, nesting_of(item.list->items[i]));
  return item.list ? deepest + 1 : 0;
}

int64_t count_items(const Item& item) {
  int64_t count = 1;
  for (size_t i = 0; item.list && i < item.list->items.size(); ++i) count += count_items(item.list->items[i]);
  return count;
}

}  // namespace

LoadedProgram::LoadedProgram(const HandProgram& source, const std::vector<std::string>& kept) : program(source) {
  for (const Value& constant : program.constants) constants.push_back(to_item(constant));
  std::vector<int> last(program.variables.size(), -1);
  last_loads_ = last;
  int loop_end = -1;
  for (int at = 0; at < std::ssize(program.code); ++at) {
    const Instruction& instruction = program.code[at];
    if (instruction.kind == Kind::next_turn) loop_end = std::max(loop_end, instruction.operand - 1);
    if (instruction.kind == Kind::load || instruction.kind == Kind::store)
      last[instruction.operand] = std::max(at, loop_end);
    if (instruction.kind == Kind::load) last_loads_[instruction.operand] = last[instruction.operand];
  }
  const std::unordered_set<std::string> stays(kept.begin(), kept.end());
  for (int variable = 0; variable < std::ssize(last); ++variable) {
    if (!stays.contains(program.variables[variable])) expiries.emplace_back(last[variable], variable);
  }
  std::sort(expiries.begin(), expiries.end());
}

bool LoadedProgram::is_read(int position) const {
  const Instruction& next = program.code[position + 1];
  return next.kind == Kind::store ? last_loads_[next.operand] > position + 1 : next.kind != Kind::drop;
}

const Instruction* Machine::advance() {
  const std::vector<Instruction>& code = loaded_.program.code;
  while (next_ < std::ssize(code)) {
    current_ = next_++;
    const Instruction& instruction = code[current_];
    if (execute(instruction)) continue;
    if (instruction.kind >= Kind::op) next_ = current_;
    return &instruction;
  }
  return nullptr;
}

std::span<const Item> Machine::arguments() const {
  return std::span(stack_).last(static_cast<size_t>(instruction().operand));
}

void Machine::answer(Item result) {
  stack_.resize(stack_.size() - static_cast<size_t>(instruction().operand));
  stack_.push_back(std::move(result));
  next_ = current_ + 1;
}

uint64_t Machine::visit_hash() const {
  uint64_t hash = mix(static_cast<uint64_t>(loaded_.program.role), static_cast<uint64_t>(current_));
  for (const Loop& loop : loops_) hash = mix(hash, static_cast<uint64_t>(loop.begun));
  return hash;
}

Item Machine::pop() {
  Item top = std::move(stack_.back());
  stack_.pop_back();
  return top;
}

bool Machine::execute(const Instruction& instruction) {
  const int operand = instruction.operand;
  switch (instruction.kind) {
    case Kind::constant:
      stack_.push_back(loaded_.constants[operand]);
      break;
    case Kind::load:
      if (variables_[operand].line < 0) refuse("'{}' is not bound here", loaded_.program.variables[operand]);
      stack_.push_back(variables_[operand].item);
      break;
    case Kind::store:
      variables_[operand] = {pop(), line().number};
      break;
    case Kind::drop:
      stack_.pop_back();
      break;
    case Kind::unpack:
      unpack(operand);
      break;
    case Kind::list:
      make_list(operand);
      break;
    case Kind::item:
      take_item();
      break;
    case Kind::prefix:
      stack_.back().plain = apply_prefix(instruction.name, number_of(stack_.back()));
      break;
    case Kind::infix:
    case Kind::link:
      infix(instruction);
      break;
    case Kind::jump:
      next_ = operand;
      break;
    case Kind::jump_unless:
      if (!number_of(pop()).to_bool()) next_ = operand;
      break;
    case Kind::short_circuit:
      if (number_of(stack_.back()).to_bool() == (instruction.name == "or")) {
        next_ = operand;
      } else {
        stack_.pop_back();
      }
      break;
    case Kind::start_loop:
      start_loop(operand);
      break;
    case Kind::next_turn:
      if (Loop& loop = loops_.back(); loop.begun++ < loop.turns) {
        stack_.push_back({loop.next});
        if (loop.begun < loop.turns) loop.next += loop.step;
      } else {
        loops_.pop_back();
        next_ = operand;
      }
      break;
    case Kind::begin_line:
      for (; expired_ < loaded_.expiries.size() && loaded_.expiries[expired_].first < current_; ++expired_)
        variables_[loaded_.expiries[expired_].second] = {};
      return false;
    default:
      return instruction.kind == Kind::op && pick_extreme(instruction);
  }
  return true;
}

void Machine::unpack(int count) {
  const Item value = pop();
  if (!value.list) refuse("cannot unpack a result that is not a tuple or a list");
  const std::vector<Item>& items = value.list->items;
  if (std::ssize(items) != count) refuse("cannot unpack {} results into {} names", items.size(), count);
  stack_.insert(stack_.end(), items.rbegin(), items.rend());
}

void Machine::make_list(int count) {
  const auto first = stack_.end() - count;
  Item made{.list = std::make_shared<const List>(
                List{{std::make_move_iterator(first), std::make_move_iterator(stack_.end())}})};
  stack_.erase(first, stack_.end());
  // Lists of lists would let each turn of a loop double a value's size.
  if (nesting_of(made) > kMaxNesting || count_items(made) > kMaxListItems) {
    throw LimitExceeded(fmt::format("a list is past the limit of {} items and {} levels", kMaxListItems, kMaxNesting));
  }
  stack_.push_back(std::move(made));
}

void Machine::take_item() {
  const int64_t index = integer_of(pop(), "an index");
  const Item holder = pop();
  if (!holder.list) refuse("only a list has items, not {}; use select or slice to index a tensor", describe(holder));
  const int64_t count = std::ssize(holder.list->items);
  if (index < -count || index >= count) refuse("a list of {} items has no item {}", count, index);
  stack_.push_back(holder.list->items[index < 0 ? index + count : index]);
}

void Machine::infix(const Instruction& instruction) {
  Item right = pop();
  Item& left = stack_.back();
  const Scalar result = apply_infix(instruction.name, number_of(left), number_of(right));
  if (instruction.kind == Kind::link && result.to_bool()) {
    left = std::move(right);
    return;
  }
  if (instruction.kind == Kind::link) next_ = instruction.operand;
  left.plain = result;
  if (unit_roundoff(right.precision) > unit_roundoff(left.precision)) left.precision = right.precision;
}

void Machine::start_loop(int count) {
  const auto bound = [&] { return integer_of(pop(), "an argument of range"); };
  const int64_t step = count == 3 ? bound() : 1;
  const int64_t stop = bound();
  const int64_t start = count > 1 ? bound() : 0;
  if (step == 0) refuse("the step of a range cannot be 0");
  // Unsigned, since the distance may pass the largest integer.
  const auto low = static_cast<uint64_t>(step > 0 ? start : stop);
  const auto high = static_cast<uint64_t>(step > 0 ? stop : start);
  const uint64_t stride = step > 0 ? static_cast<uint64_t>(step) : 0 - static_cast<uint64_t>(step);
  const uint64_t turns = (step > 0 ? start < stop : start > stop) ? (high - low - 1) / stride + 1 : 0;
  if (turns > static_cast<uint64_t>(kMaxLoopTurns - turns_)) {
    throw LimitExceeded(fmt::format("a loop of {} turns takes a rank past the limit of {} turns for all its loops",
                                    turns, kMaxLoopTurns));
  }
  turns_ += static_cast<int64_t>(turns);
  loops_.push_back({start, step, static_cast<int64_t>(turns)});
}

/// `min` and `max` of numbers are Python's.
bool Machine::pick_extreme(const Instruction& call) {
  if ((call.name != "min" && call.name != "max") || call.operand < 2 || !call.keywords.empty()) return false;
  const Item* best = nullptr;
  for (const Item& item : arguments()) {
    if (!item.plain.is_number()) return false;
    if (best == nullptr || apply_infix(call.name == "min" ? "<" : ">", number_of(item), number_of(*best)).to_bool())
      best = &item;
  }
  answer(*best);
  return true;
}

}  // namespace shardsim::by_hand
