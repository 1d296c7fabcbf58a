#include <algorithm>
#include <unordered_map>

#include "cli/commands.hpp"
#include "propagator/axis_rules.hpp"
#include "sim/report/terminal.hpp"
#include "sim/scenario/node.hpp"

namespace shardsim::cli {
namespace {

using Ops = std::vector<const Op*>;
using Variants = std::unordered_map<const Op*, Ops>;

Ops chosen_ops(const Context& context) {
  const Options& options = context.options;
  Ops ops = options.ops.empty() ? context.registry.ops() : Ops();
  for (const std::string& name : options.ops) {
    for (const Op* overload : context.registry.overloads(name)) {
      if (std::find(ops.begin(), ops.end(), overload) == ops.end()) ops.push_back(overload);
    }
  }
  std::erase_if(ops, [&](const Op* op) { return op->name.find(options.filter) == std::string::npos; });
  if (ops.empty()) reject("no op has '{}' in its name", options.filter);
  return ops;
}

Variants variants_by_base(const Registry& registry) {
  Variants variants;
  for (const Op* op : registry.ops()) {
    if (op->base != nullptr) variants[op->base].push_back(op);
  }
  return variants;
}

std::string names_of(const Ops& ops, std::string_view quote) {
  std::string names;
  for (const Op* op : ops) names += fmt::format("{}{}{}{}", names.empty() ? "" : ", ", quote, op->name, quote);
  return names;
}

std::string strategy_text(const Op& op) {
  if (op.base != nullptr) return "as " + op.base->name;
  return fmt::format("{}{}", to_string(strategy_source(op)), op.expansion ? ", expansion" : "");
}

std::string as_json(const Ops& ops) {
  std::string text;
  for (const Op* op : ops) {
    text += to_json(Node::map()
                        .set("op", op->name)
                        .set("origin", to_string(op->origin))
                        .set("base", op->base != nullptr ? Node(op->base->name) : Node())) +
            "\n";
  }
  return text;
}

std::string as_table(const Ops& ops) {
  size_t width = 0;
  for (const Op* op : ops) width = std::max(width, op->name.size());
  const auto row = [&](std::string_view name, std::string_view origin, std::string_view strategy) {
    return fmt::format("{:<{}}  {:<13}  {}", name, width, origin, strategy);
  };
  std::string text = paint(Color::bold, row("op", "origin", "strategy")) + "\n";
  for (const Op* op : ops) text += row(op->name, to_string(op->origin), strategy_text(*op)) + "\n";
  return text + fmt::format("\n{}\n", counted(std::ssize(ops), "overload"));
}

std::string in_detail(const Ops& ops, Variants variants) {
  std::string text;
  for (const Op* op : ops) {
    text += fmt::format("{}{}\n  schema:   {}\n  origin:   {}\n  strategy: {}\n", text.empty() ? "" : "\n",
                        paint(Color::bold, op->name), printable(op->schema.text), to_string(op->origin),
                        strategy_text(*op));
    if (!variants[op].empty()) text += fmt::format("  variants: {}\n", names_of(variants[op], ""));
  }
  return text;
}

std::string_view further_dtypes(const Op& op) {
  if (op.takes_complex) return op.takes_float8 ? "complex, float8" : "complex";
  return op.takes_float8 ? "float8" : "";
}

/// A variant stands in the row of its base, if that is listed.
std::string as_markdown(const Ops& ops, Variants variants) {
  std::string text = fmt::format(
      "# Ops\n\n{}. A variant takes the kernel and the strategy of the op in whose row it stands.\n"
      "`shardsim ops --markdown` writes this page, and [Propagation](propagation.md) explains the strategies.\n\n"
      "A built-in op refuses complex tensors and 8-bit floats unless its row says that it takes them.\n\n"
      "The fused attention ops of other devices run the kernel of the CPU's. Their seeds are zeros, their sequence\n"
      "offsets and lengths are `None`, and their dropout depends only on the positions of the query and the key.\n\n"
      "| Op | Strategy | Variants | Also takes |\n|---|---|---|---|\n",
      counted(std::ssize(ops), "overload"));
  for (const Op* op : ops) {
    if (std::find(ops.begin(), ops.end(), op->base) != ops.end()) continue;
    text += fmt::format("| `{}` | {} | {} | {} |\n", op->name, strategy_text(*op), names_of(variants[op], "`"),
                        further_dtypes(*op));
  }
  return text;
}

}  // namespace

int ops_command(const Context& context) {
  const Options& options = context.options;
  if (options.json && options.markdown) reject("--json and --markdown cannot be used together");
  const Ops ops = chosen_ops(context);
  if (options.json) {
    print_out(as_json(ops));
  } else if (options.markdown) {
    print_out(as_markdown(ops, variants_by_base(context.registry)));
  } else {
    print_out(options.ops.empty() ? as_table(ops) : in_detail(ops, variants_by_base(context.registry)));
  }
  return kExitPassed;
}

}  // namespace shardsim::cli
