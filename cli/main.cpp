#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <new>

#include "cli/commands.hpp"
#include "collectives/launcher.hpp"
#include "ops/builtin.hpp"
#include "sim/monitor/monitor.hpp"
#include "sim/plugin/plugin.hpp"
#include "sim/report/outcome.hpp"
#include "sim/report/terminal.hpp"
#include "sim/suite/job_setup.hpp"

#ifndef SHARDSIM_INTERPRETER
#define SHARDSIM_INTERPRETER "python3"
#endif

namespace shardsim::cli {
namespace {

static_assert(std::string_view(kVersion) == SHARDSIM_VERSION, "plugins must be stamped with the project's version");

constexpr const char* kStartPackage = R"(import importlib.util, runpy, sys
if not getattr(importlib.util.find_spec("shardsim"), "origin", None):
    print(f"shardsim: '{sys.argv[1]}' needs the Python package, which {sys.executable} lacks; "
          "install it with pip, or set SHARDSIM_PYTHON to an interpreter that has it", file=sys.stderr)
    sys.exit(2)
runpy.run_module("shardsim", run_name="__main__", alter_sys=True)
)";

int report_error(std::string_view message) {
  print_error(indented(fmt::format("shardsim: {}", message), ""));
  return kExitBadInput;
}

/// In a build tree, the package and the interpreter are those of the build.
int hand_over_to_python(int argc, char** argv) {
  std::error_code error;
  const std::filesystem::path packages =
      std::filesystem::read_symlink("/proc/self/exe", error).parent_path() / "python";
  const bool in_build_tree = std::filesystem::exists(packages / "shardsim" / "__main__.py", error);
  if (in_build_tree) {
    const char* others = std::getenv("PYTHONPATH");
    setenv("PYTHONPATH", (packages.string() + (others != nullptr ? std::string(":") + others : "")).c_str(), 1);
  }
  const char* python = std::getenv("SHARDSIM_PYTHON");
  if (python == nullptr) python = in_build_tree ? SHARDSIM_INTERPRETER : "python3";
  std::vector<const char*> words = {python, "-c", kStartPackage};
  words.insert(words.end(), argv + 1, argv + argc + 1);
  execvp(python, const_cast<char* const*>(words.data()));
  return report_error(
      fmt::format("'{}' needs Python, and {} does not start: {}", argv[1], python, std::strerror(errno)));
}

/// Only MPI's shutdown is left, which would wait for ever for a process that stops now.
void bound_shutdown(const Options& options) {
  constexpr double kShutdownSeconds = 5;
  constexpr double kDay = 86400;
  alarm(static_cast<unsigned>(std::min(options.timeout.value_or(MonitorOptions().timeout) + kShutdownSeconds, kDay)));
}

int execute(const Options& options) {
  std::unique_ptr<Transport> job;
  int status = kExitBadInput;
  try {
    job = options.spreads ? job_transport() : single_process_transport();
    Registry registry(&builtin_ops());
    const int reported = dispatch(options, registry, *job);
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) reject("cannot write to standard output");
    if (job->processes() > 1) bound_shutdown(options);
    status = reported;
  } catch (const Error& error) {
    if (!job || job->process() == 0) report_error(error.what());
  } catch (const std::bad_alloc&) {
    report_error("out of memory; the limit is the machine's, or that of 'ulimit -v'");
  } catch (const std::exception& error) {
    report_error(error.what());
  }
  // mpirun ends a job at its first non-zero status, which must not come before process 0 has reported.
  return !job || job->process() == 0 ? status : kExitPassed;
}

/// Only Python can import a file of PyTorch ops.
bool discovers_imported_ops(int argc, char** argv) {
  const auto imports = [](std::string_view word) { return word == "--import" || word.starts_with("--import="); };
  return std::string_view(argv[1]) == "discover" && std::any_of(argv + 2, argv + argc, imports);
}

int run_program(int argc, char** argv) {
  if (argc > 1 && (is_python_command(argv[1]) || discovers_imported_ops(argc, argv)))
    return hand_over_to_python(argc, argv);
  tune_process();
  const CommandLine line = parse_command_line(argc, argv);
  const bool spreads = line.options && line.options->spreads;
  // What is not spread needs no MPI, and only the first of a launcher's copies does it.
  if (!spreads && is_one_of_launched_copies() && launch_in_environment().process != 0) return kExitPassed;
  if (line.options) return execute(*line.options);
  (line.status == kExitPassed ? print_out : print_error)(line.text);
  return line.status;
}

}  // namespace
}  // namespace shardsim::cli

int main(int argc, char** argv) { return shardsim::cli::run_program(argc, argv); }
