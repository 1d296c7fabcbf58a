#include <cstdio>
#include <new>

#include "cli/commands.hpp"
#include "collectives/together.hpp"
#include "ops/builtin.hpp"
#include "sim/plugin/loader.hpp"
#include "sim/plugin/plugin.hpp"
#include "sim/report/terminal.hpp"
#include "sim/suite/job_setup.hpp"
#include "tensor/parallel.hpp"

namespace shardsim::cli {
namespace {

static_assert(std::string_view(kVersion) == SHARDSIM_VERSION, "plugins must be stamped with the project's version");

int dispatch(const Options& options, Transport& job) {
  if (options.threads) set_thread_count(*options.threads);
  Registry registry(&builtin_ops());
  run_together(job, [&] {
    for (const std::string& path : options.plugins) load_plugin(path, registry);
  });
  // `run` does this once its monitor is watching.
  if (options.command != Command::run) prepare_job(job, options.threads);
  const Context context{options, registry, job};
  // In the order of `Command`.
  const decltype(&run_command) commands[] = {run_command,     check_command, discover_command,
                                             explain_command, ops_command,   fuzz_command};
  return commands[static_cast<int>(options.command)](context);
}

int report_error(std::string_view message, bool prints) {
  if (prints) print_error(fmt::format("shardsim: {}\n", message));
  return kExitBadInput;
}

int execute(const CommandLine& line, Transport& job) {
  const bool prints = job.process() == 0;
  if (!line.options) {
    if (prints) (line.status == kExitPassed ? print_out : print_error)(line.text);
    return line.status;
  }
  try {
    const int status = dispatch(*line.options, job);
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) reject("cannot write to standard output");
    return status;
  } catch (const Error& error) {
    return report_error(error.what(), prints);
  } catch (const std::bad_alloc&) {
    return report_error("out of memory; the limit is the machine's, or that of 'ulimit -v'", true);
  } catch (const std::exception& error) {
    return report_error(error.what(), true);
  }
}

}  // namespace
}  // namespace shardsim::cli

int main(int argc, char** argv) {
  shardsim::tune_process();
  const std::unique_ptr<shardsim::Transport> job = shardsim::job_transport();
  const int status = shardsim::cli::execute(shardsim::cli::parse_command_line(argc, argv), *job);
  // mpirun ends a job at its first non-zero status, which must not come before process 0 has reported.
  return job->process() == 0 ? status : 0;
}
