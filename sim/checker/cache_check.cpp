#include <algorithm>
#include <memory>

#include "propagator/propagator.hpp"
#include "sim/checker/samples.hpp"
#include "sim/checker/strategy_check.hpp"

namespace shardsim {
namespace {

using Type = Parameter::Type;

Values other_numbers(Type type, const Value& now) {
  if (type == Type::boolean) return {true, false};
  if (type == Type::integer) {
    const int64_t value = now.is_number() ? now.number().to_int() : 0;
    return {0, 1, -1, value + 1, value - 1};
  }
  return type == Type::real ? Values{0.0, 1.0, -1.0, 2.5} : Values{0, 1, -1, 2.5};
}

/// Values to try for an argument that holds no tensor: near ones, and those that other samples have.
Values other_values(const Parameter& parameter, const Value& now, int position, const std::vector<Example>& examples) {
  constexpr size_t kSamplesTaken = 6;
  Values values;
  if (parameter.optional) values.emplace_back();
  for (const Example& example : examples) {
    const Value& value = example.call.value(position);
    if (values.size() < kSamplesTaken && std::count(values.begin(), values.end(), value) == 0) values.push_back(value);
  }
  if (parameter.type == Type::dtype) values.insert(values.end(), {DType::float32, DType::float64, DType::int64});
  if (parameter.type == Type::memory_format)
    values.insert(values.end(), {Constant::contiguous_format, Constant::channels_last});
  if (parameter.type > Type::boolean) return values;
  if (!parameter.list) {
    for (Value& number : other_numbers(parameter.type, now)) values.push_back(std::move(number));
  } else if (now.is_list() && !now.items().empty()) {
    for (Value& number : other_numbers(parameter.type, now.items()[0])) {
      Values items = now.items();
      items[0] = std::move(number);
      values.push_back(Value::list(std::move(items)));
    }
  }
  return values;
}

Query without_argument(const Query& query, int position) {
  Values arguments = query.call.arguments();
  arguments[static_cast<size_t>(position)] = {};
  Query result{{}, query.mesh, {}};
  Tensors tensors;
  for (const TensorRef ref : assign_slots(arguments)) {
    tensors.push_back(query.call.tensors()[static_cast<size_t>(ref.id)]);
    result.placements.push_back(query.placements[static_cast<size_t>(ref.id)]);
  }
  result.call = Call(query.call.op(), std::move(arguments), std::move(tensors));
  return result;
}

std::string describe_query(const Query& query) {
  std::vector<std::string> names;
  for (const Tensor& tensor : query.call.tensors()) {
    names.push_back(to_string(TensorSpec{tensor, query.mesh, query.placements[names.size()]}));
  }
  return to_string(query.call, names);
}

/// Null for a refusal.
using Answer = std::shared_ptr<const Decision>;

Answer answer_of(FunctionRef<Answer()> ask) {
  try {
    return ask();
  } catch (const Refusal&) {
    return nullptr;
  }
}

bool same_answer(const Answer& a, const Answer& b) {
  return a && b ? a->inputs == b->inputs && a->outputs == b->outputs : a == b;
}

std::string describe_answer(const Answer& answer) {
  if (!answer) return "a refusal";
  std::string text;
  for (const Placements& input : answer->inputs) text += to_string(input) + ' ';
  text += "->";
  for (const TensorSpec& output : answer->outputs) {
    if (output.meta.defined())
      text += fmt::format(" {} with strides {}", to_string(output), to_string(output.meta.strides()));
  }
  return text;
}

class KeyChecker {
 public:
  KeyChecker(const Registry& registry, const std::vector<Example>& examples, uint64_t key)
      : registry_(registry), examples_(examples), random_(key) {}

  std::optional<KeyFault> check(int position) {
    for (const Example& example : examples_) {
      Query query{example.call, draw_mesh(random_), {}};
      for (const Tensor& tensor : example.call.tensors()) {
        query.placements.push_back(draw_placements(random_, tensor, {}, query.mesh));
      }
      if (std::optional<KeyFault> fault = compare(query, variations(query, position), position)) return fault;
    }
    return std::nullopt;
  }

 private:
  std::vector<Query> variations(const Query& query, int position) {
    const Parameter& parameter = query.call.op().schema.arguments[static_cast<size_t>(position)];
    const std::vector<int> slots = query.call.slots(position);
    std::vector<Query> varied;
    if (slots.empty()) {
      if (in_cache_key(query.call.op(), position)) return varied;
      Values tried = {query.call.value(position)};
      for (const Value& value : other_values(parameter, query.call.value(position), position, examples_)) {
        if (std::find(tried.begin(), tried.end(), value) != tried.end()) continue;
        tried.push_back(value);
        std::vector<TensorRef> tensors;
        collect_tensors(value, tensors);
        if (tensors.empty()) varied.push_back({query.call.with(position, value), query.mesh, query.placements});
      }
      return varied;
    }
    if (parameter.optional) varied.push_back(without_argument(query, position));
    if (parameter.list) {
      const auto slot = static_cast<size_t>(random_.pick(slots));
      varied.emplace_back(query).placements[slot] =
          draw_placements(random_, query.call.tensors()[slot], {}, query.mesh);
    }
    return varied;
  }

  std::optional<KeyFault> compare(const Query& first, const std::vector<Query>& varied, int position) const {
    std::optional<Propagator> propagator;
    Answer known;
    for (const Query& second : varied) {
      if (!propagator) known = answer_of([&] { return propagator.emplace(registry_).propagate(first); });
      const Answer cached = answer_of([&] { return propagator->propagate(second); });
      const Answer right =
          answer_of([&] { return std::make_shared<const Decision>(propagator->propagate_uncached(second)); });
      if (!same_answer(cached, right)) return fault_in(first, second, position, cached, right);
      // After a miss the cache knows more than `first`.
      if (!cached || cached != known) propagator.reset();
    }
    return std::nullopt;
  }

  static KeyFault fault_in(const Query& first, const Query& second, int position, const Answer& cached,
                           const Answer& right) {
    const std::string& name = first.call.op().schema.arguments[static_cast<size_t>(position)].name;
    return KeyFault{name, fmt::format("argument '{}' changes the answer, but is missing from the cache key\n"
                                      "after:    {}\nasked:    {}\ncached:   {}\nuncached: {}\n",
                                      name, describe_query(first), describe_query(second), describe_answer(cached),
                                      describe_answer(right))};
  }

  const Registry& registry_;
  const std::vector<Example>& examples_;
  Random random_;
};

}  // namespace

std::vector<KeyFault> check_cache_key(const Registry& registry, const std::vector<Example>& examples, uint64_t key) {
  std::vector<KeyFault> faults;
  KeyChecker checker(registry, examples, key);
  for (int position = 0; !examples.empty() && position < std::ssize(examples[0].call.arguments()); ++position) {
    if (std::optional<KeyFault> fault = checker.check(position)) faults.push_back(std::move(*fault));
  }
  return faults;
}

}  // namespace shardsim
