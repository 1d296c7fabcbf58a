// The only file that sees CLI11.

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <charconv>
#include <cmath>

#include "cli/commands.hpp"
#include "sim/report/terminal.hpp"
#include "sim/scenario/fields.hpp"
#include "sim/scenario/text.hpp"
#include "tensor/suggest.hpp"

namespace shardsim::cli {
namespace {

using Text = const std::string&;

/// Names and summaries. Their flags are Python's to read.
constexpr std::pair<const char*, const char*> kPythonCommands[] = {
    {"verify", "Check a distributed PyTorch script, in place of torchrun (needs the Python package)"},
    {"audit", "Check the sharding rules that PyTorch's DTensor applies (needs the Python package)"}};

enum class Work : uint8_t { spread, alone };

uint64_t parse_whole(Text text, uint64_t least, uint64_t most) {
  uint64_t value = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error != std::errc() || stop != end || value < least || value > most) {
    reject("expected a whole number from {} to {}, not '{}'", least, most, text);
  }
  return value;
}

uint64_t parse_seed(Text text) { return parse_whole(text, 0, UINT64_MAX); }

int parse_count(Text text, int most = INT32_MAX) { return static_cast<int>(parse_whole(text, 1, most)); }

double parse_seconds(std::string_view text) {
  constexpr double kYear = 365 * 24 * 3600;
  const double seconds =
      parse_number(text.ends_with('s') ? text.substr(0, text.size() - 1) : text).value_or(0).to_double();
  if (!(seconds > 0 && seconds <= kYear)) reject("expected seconds, above 0 and at most a year, not '{}'", text);
  return seconds;
}

/// Reads `1000`, `512M`, `1.5 GiB` and `8gb`. Units count in powers of 1024.
int64_t parse_bytes(Text text) {
  const size_t digits = std::min(text.find_first_not_of("0123456789._e"), text.size());
  const std::string unit = lower_case(trimmed(std::string_view(text).substr(digits)));
  double bytes = parse_number(text.substr(0, digits)).value_or(0).to_double();
  bool known = unit.empty() || unit == "b";
  for (const std::string prefix : {"k", "m", "g", "t"}) {
    if (known) break;
    bytes *= 1024;
    known = unit == prefix || unit == prefix + "b" || unit == prefix + "ib";
  }
  if (!known || !(bytes >= 1 && bytes < 0x1p62)) reject("expected a size such as 512MiB or 64GiB, not '{}'", text);
  return static_cast<int64_t>(bytes);
}

double parse_rate(Text text) {
  const double rate = parse_number(text).value_or(0).to_double();
  if (!(rate >= 1 && rate <= 1e30)) reject("expected a number from 1 to 1e30, such as 4e14, not '{}'", text);
  return rate;
}

Planner parse_planner(Text text) {
  const std::string name = lower_case(text);
  if (name != "direct" && name != "stepwise") reject("expected direct or stepwise, not '{}'", text);
  return name == "direct" ? Planner::direct : Planner::stepwise;
}

/// Declares the commands and their flags, which fill `options` as they are parsed.
class Grammar {
 public:
  Grammar(CLI::App& app, Options& options) : app_(app), options_(options) {
    add_run();
    add_check();
    add_discover();
    add_explain();
    add_plan();
    add_ops();
    add_fuzz();
    for (const auto& [name, summary] : kPythonCommands) app_.add_subcommand(name, summary)->group("Commands");
  }

 private:
  void add_run() {
    begin(run_command, Work::spread, "run", "Run scenarios, and verify every line against the unsharded program",
          "  shardsim run scenarios/\n"
          "  mpirun -np 4 shardsim run scenarios/\n"
          "  shardsim run mlp.yaml --mesh 2x3 --seed 7\n"
          "  shardsim run scenarios/ --junit report.xml --html report.html --baseline known.json");
    paths("Scenario files (.yaml, .json, .jsonl) or folders of them");
    strategy_flags();
    flag("--drift", options_.drift, "Also measure the distance from a wholly unsharded run");
    value("--schedules", "N", "Repeat each scenario under N seeded orders of ranks",
          [&](Text text) { options_.schedules = parse_count(text); });
    value("--schedule-seed", "N", "Replay one such order",
          [&](Text text) { options_.schedule_seed = parse_seed(text); });
    value("--memory-limit", "SIZE", "Refuse scenarios whose tensors need more (default: 16GiB)",
          [&](Text text) { options_.memory_limit = parse_bytes(text); });
    report_flags();
    common_flags();
  }

  void add_check() {
    begin(check_command, Work::spread, "check", "Try to refute sharding rules: those of rule files, of one op, or all",
          "  shardsim check my-rules.yaml\n"
          "  shardsim check --op aten.mm.default\n"
          "  shardsim check --all --junit rules.xml\n"
          "  shardsim check my-rules.yaml --emit counterexample.yaml");
    paths("Rule files or folders of them");
    ops("Check the registered strategy of this op");
    flag("--all", options_.all, "Check every registered strategy");
    flag("--no-variants", options_.no_variants, "Leave out the in-place, out= and foreach variants of --op");
    value("--calls", "N", "Sample N calls of each op", [&](Text text) { options_.calls = parse_count(text); });
    path("--emit", "FILE", options_.emit, "Write counterexamples as scenarios that replay them");
    report_flags();
    common_flags();
  }

  void add_discover() {
    begin(discover_command, Work::spread, "discover",
          "Find the rules that hold for a call or an op, and those its strategy lacks",
          "  shardsim discover --op aten.cumsum.default\n"
          "  shardsim discover my-call.yaml > my-rules.yaml");
    paths("Rule files that give a call");
    ops("Discover the rules of this op");
    common_flags();
  }

  void add_explain() {
    begin(explain_command, Work::alone, "explain",
          "Show each line's candidates, choice and collectives; nothing is computed",
          "  shardsim explain mlp.yaml\n"
          "  shardsim explain mlp.yaml --mesh 128x128 --planner stepwise");
    paths("Scenario files or folders of them");
    strategy_flags();
    flag("--summary", options_.summary, "Print only the totals, and where the traffic goes");
    common_flags();
  }

  void add_plan() {
    begin(plan_command, Work::alone, "plan", "Choose the placements of a whole program, and write it as a scenario",
          "  shardsim plan step.yaml --out planned.yaml\n"
          "  shardsim plan llama.json --fit 80GiB --flops 4e14");
    paths("Scenario files or folders of them; a tensor may say 'placements: any'");
    value("--fit", "SIZE", "The most memory that a rank may hold",
          [&](Text text) { options_.fit = parse_bytes(text); });
    value("--flops", "N", "A rank's operations a second, which gives work a price",
          [&](Text text) { options_.flops = parse_rate(text); });
    value("--time-limit", "SECONDS", "Take the best plan so far after this long (default: 60)",
          [&](Text text) { options_.seconds = parse_seconds(text); });
    path("--out", "FILE", options_.out, "Write the planned scenarios, as .yaml, .json or .jsonl");
    mesh_flag();
    planner_flag();
    report_file_flags();
    common_flags();
  }

  void add_ops() {
    begin(ops_command, Work::alone, "ops", "List the ops, and where each strategy comes from",
          "  shardsim ops\n"
          "  shardsim ops add\n"
          "  shardsim ops --filter foreach --json");
    command_->add_option("NAME", options_.ops, "Only this op's overloads")->type_name("");
    flag("--markdown", options_.markdown, "Print a Markdown table");
    common_flags();
  }

  void add_fuzz() {
    begin(fuzz_command, Work::spread, "fuzz",
          "Run random programs on random meshes and placements, and shrink what fails",
          "  shardsim fuzz --count 1000\n"
          "  shardsim fuzz --seconds 60 --seed 7 --out found/");
    value("--count", "N", "Stop after N programs", [&](Text text) { options_.count = parse_count(text); });
    value("--seconds", "SECONDS", "Stop after this long", [&](Text text) { options_.seconds = parse_seconds(text); });
    path("--out", "FOLDER", options_.out, "Save failing programs here as scenarios");
    flag("--by-hand", options_.by_hand, "Draw programs with explicit collectives and a reference");
    ops("Make half of the calls those of this op");
    planner_flag();
    common_flags();
  }

  void planner_flag() {
    value("--planner", "NAME", "direct (least traffic; the default) or stepwise (standard collectives)",
          [&](Text text) { options_.planner = parse_planner(text); });
  }

  void mesh_flag() {
    value("--mesh", "SIZES", "Replace the mesh's sizes, as in 2x3",
          [&](Text text) { options_.mesh = parse_mesh_sizes(text); });
  }

  void strategy_flags() {
    mesh_flag();
    flag("--strict", options_.strict, "Refuse redistributions that the program does not spell out");
    planner_flag();
  }

  void report_file_flags() {
    path("--junit", "FILE", options_.junit, "Write a JUnit XML report");
    path("--html", "FILE", options_.html, "Write the report as a page");
    path("--baseline", "FILE", options_.baseline, "Fail only on findings that this file does not list");
    path("--write-baseline", "FILE", options_.write_baseline, "Write this run's findings as a baseline");
  }

  void report_flags() {
    report_file_flags();
    flag("--fail-unchecked", options_.fail_unchecked, "Fail where something that you asked about was not judged");
  }

  void common_flags() {
    constexpr int kMaxThreads = 1024;
    group_ = "Options of every command";
    value("--seed", "N", "Seed of all random values (default: 0)",
          [&](Text text) { options_.seed = parse_seed(text); });
    value("--filter", "TEXT", "Only names that hold this text", [&](Text text) { options_.filter = text; });
    value("--timeout", "SECONDS", "How long a rank may be silent",
          [&](Text text) { options_.timeout = parse_seconds(text); });
    value("--threads", "N", "Threads in each process (default: one a core)",
          [&](Text text) { options_.threads = parse_count(text, kMaxThreads); });
    flag("--json", options_.json, "Print one JSON object a line, and nothing else");
    repeatable("--plugin", "LIBRARY", options_.plugins, "Load ops and rules from a shared library; may be repeated");
  }

  void begin(int (*action)(const Context&), Work work, const char* name, const char* summary, const char* examples) {
    command_ = app_.add_subcommand(name, summary)->group("Commands");
    command_->footer(std::string("Examples:\n") + examples);
    command_->callback([&options = options_, action, work, name] {
      options.command = name;
      options.action = action;
      options.spreads = work == Work::spread;
    });
    group_ = "Options";
  }

  void paths(const char* help) { command_->add_option("PATH", options_.paths, help)->type_name(""); }
  void ops(Text help) { repeatable("--op", "NAME", options_.ops, help + "; may be repeated")->delimiter(','); }
  void flag(const char* name, bool& target, const char* help) {
    command_->add_flag(name, target, std::string(help))->group(group_);
  }

  CLI::Option* repeatable(const char* name, const char* type, std::vector<std::string>& target, Text help) {
    return command_->add_option(name, target, help)->type_name(type)->allow_extra_args(false)->group(group_);
  }

  void path(const char* name, const char* type, std::string& target, const char* help) {
    value(name, type, help, [&target](Text text) {
      if (text.empty() || text.starts_with("--")) reject("expected a path, not '{}'", text);
      target = text;
    });
  }

  /// Where a flag is given twice, the last one counts.
  void value(const char* name, const char* type, const char* help, const std::function<void(Text)>& take) {
    const auto take_named = [name, take](Text text) { at_line(0, name, [&] { take(text); }); };
    command_->add_option_function<std::string>(name, take_named, help)->type_name(type)->take_last()->group(group_);
  }

  CLI::App& app_;
  Options& options_;
  CLI::App* command_ = nullptr;
  const char* group_ = "";
};

[[noreturn]] void reject_unknown(const CLI::App& app) {
  const std::string word = app.remaining(true).front();
  std::vector<std::string> known;
  if (app.remaining().empty()) {
    for (const CLI::Option* option : app.get_subcommands().front()->get_options()) known.push_back(option->get_name());
  } else {
    if (word.starts_with('-')) reject("'{}' is not an option here; a command's options follow its name", word);
    for (const CLI::App* command : app.get_subcommands({})) known.push_back(command->get_name());
  }
  reject("unknown {} '{}'{}", word.starts_with('-') ? "option" : "command", word, did_you_mean(word, known));
}

void check_has_input(const CLI::App& command, const Options& options) {
  const auto takes = [&](const char* name) { return command.get_option_no_throw(name) != nullptr; };
  if (!takes("PATH") || !options.paths.empty() || !options.ops.empty() || options.all) return;
  if (!takes("--op")) reject("name a scenario file or a folder");
  reject("name a rule file, or use --op NAME{}", takes("--all") ? " or --all" : "");
}

}  // namespace

CommandLine parse_command_line(int argc, const char* const* argv) {
  CLI::App app("Verifies tensor sharding on a CPU.", "shardsim");
  app.set_help_flag("-h,--help", "Print this help");
  app.set_version_flag("--version", std::string("shardsim " SHARDSIM_VERSION), "Print the version");
  app.require_subcommand(0, 1);
  app.get_formatter()->column_width(28);
  app.get_formatter()->label("SUBCOMMAND", "COMMAND");
  app.get_formatter()->label("Positionals", "Arguments");
  Options options;
  options.program = argv[0];
  Grammar grammar(app, options);
  app.footer(
      "Examples:\n"
      "  shardsim run scenarios/\n"
      "  shardsim check --op aten.mm.default\n"
      "  shardsim run --help\n\n"
      "Exit status: 0 all passed, 1 something failed, 2 bad usage or invalid input.");

  const auto usage_error = [&](const char* message) -> CommandLine {
    const std::string command = app.get_subcommands().empty() ? "" : app.get_subcommands().front()->get_name() + " ";
    return {{}, fmt::format("shardsim: {}\nTry 'shardsim {}--help'.\n", printable(message), command), kExitBadInput};
  };
  try {
    try {
      app.parse(argc, argv);
    } catch (const CLI::ExtrasError&) {
      reject_unknown(app);
    }
    if (app.get_subcommands().empty()) return {{}, app.help(), kExitBadInput};
    if (options.action == nullptr) reject("the command's name must come first");
    check_has_input(*app.get_subcommands().front(), options);
    return {std::move(options), "", kExitPassed};
  } catch (const CLI::CallForHelp&) {
    const bool of_command = !app.get_subcommands().empty();
    return {{}, of_command ? app.get_subcommands().front()->help("shardsim") : app.help(), kExitPassed};
  } catch (const CLI::CallForVersion& version) {
    return {{}, fmt::format("{}\n", version.what()), kExitPassed};
  } catch (const std::runtime_error& error) {
    return usage_error(error.what());
  }
}

Options parse_embedded_command(const std::vector<std::string>& arguments) {
  CLI::App app;
  Options options;
  const Grammar grammar(app, options);
  try {
    app.parse(std::vector<std::string>(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::Error& error) {
    reject("{}", error.what());
  }
  if (options.action == nullptr) reject("name a command");
  return options;
}

bool is_python_command(std::string_view name) {
  return std::any_of(std::begin(kPythonCommands), std::end(kPythonCommands),
                     [&](const auto& command) { return name == command.first; });
}

}  // namespace shardsim::cli
