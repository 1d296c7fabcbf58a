#include "sim/verify/by_hand/reference.hpp"

#include "sim/verify/by_hand/driver.hpp"

namespace shardsim::by_hand {
namespace {

Item answer_to(const Machine& machine, LocalOps& ops, Groups& groups, uint64_t seed) {
  const Instruction& call = machine.instruction();
  if (call.kind == Instruction::Kind::op) {
    std::vector<HandlePtr> tensors;
    ops.fit(machine, tensors);
    return ops.call(machine, tensors, random_key_of(seed, machine));
  }
  const bool is_builtin = call.kind == Instruction::Kind::builtin;
  if (is_builtin && call.builtin == Builtin::group_size)
    return {groups.partition(group_argument(machine)).groups[0].size()};
  const Item& first = is_builtin ? *builtin_argument(machine, 0) : machine.arguments()[0];
  if (!first.handle) refuse("{} needs a tensor, not {}", call.name, describe(first));
  const Tensor value = ops.value(*first.handle);
  return is_builtin ? size_along(value, *builtin_argument(machine, 1)) : ops.add(value, 0, *first.handle->provenance);
}

}  // namespace

ReferenceValues run_reference(const Scenario& scenario, const Registry& registry, const Tensors& inputs, uint64_t seed,
                              std::function<void(int64_t)> check_memory, FunctionRef<void()> on_line) {
  const HandProgram& program = *scenario.reference;
  const std::vector<std::string> names = compared_names(scenario);
  const LoadedProgram loaded(program, names);
  LocalOps ops(registry, PlainTracer::Mode::values, program, std::move(check_memory));
  Groups groups(scenario.mesh);
  Machine machine(loaded);
  for (int input = 0; input < std::ssize(inputs); ++input) machine.bind(input, ops.add(inputs[input], 0));
  try {
    while (const Instruction* instruction = machine.advance()) {
      if (instruction->kind == Instruction::Kind::begin_line) on_line();
      if (instruction->kind >= Instruction::Kind::op) machine.answer(answer_to(machine, ops, groups, seed));
    }
  } catch (const Error& error) {
    reject_at(machine.line().file_line, "{}: {}", program.describe_line(machine.line().number), error.what());
  }
  ReferenceValues values;
  for (const std::string& name : names) {
    const auto& [item, line] = machine.variable(program.variable(name));
    if (line > 0 && item.handle) values[name] = {ops.value(*item.handle), item.handle->provenance->random};
    if (line > 0 && item.list) values[name] = {};
  }
  return values;
}

}  // namespace shardsim::by_hand
