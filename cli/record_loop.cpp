#include "cli/record_loop.hpp"

#include <iterator>

#include "collectives/together.hpp"
#include "sim/suite/job_input.hpp"
#include "sim/suite/job_setup.hpp"
#include "tensor/random.hpp"

namespace shardsim::cli {
namespace {

MonitorOptions monitor_options(const Context& context) {
  MonitorOptions options;
  options.timeout = context.options.timeout.value_or(options.timeout);
  // The signals of a program that embeds us stay its own, and its callbacks may wait, as in a debugger.
  options.catch_signals = context.embedding == nullptr;
  options.watches = context.job.processes() > 1 || (context.embedding == nullptr && context.options.command == "run");
  return options;
}

}  // namespace

RecordLoop::RecordLoop(const Context& context, std::string noun)
    : context_(context), monitor_(context.job, monitor_options(context)) {
  const Options& flags = context.options;
  if (context.embedding == nullptr) prepare_job(monitor_.transport(), flags.threads);
  // A path may be a pipe that is slow to fill.
  monitor_.excuse([&] { records_ = read_input(); });

  options_.read = {flags.mesh};
  options_.filter = flags.filter;
  ReportOptions& report = options_.report;
  report.json = flags.json;
  report.files = {flags.junit, flags.baseline, flags.write_baseline};
  report.html = flags.html;
  report.name = flags.command;
  report.noun = std::move(noun);
  report.fail_unchecked = flags.fail_unchecked;
  report.inputs = flags.plugins;
  for (const Record& record : records_) {
    if (report.inputs.empty() || report.inputs.back() != record.source.file)
      report.inputs.push_back(record.source.file);
  }
  if (context.embedding == nullptr) return;
  report.out = report.error = [](std::string_view) {};
  report.collect = context.embedding->collect;
  report.also_unchecked = [&known = context.embedding->unchecked](const Row& row) {
    const auto found = known.find(row.file);
    return found == known.end() ? std::vector<Unchecked>() : found->second;
  };
  options_.one_at_a_time = context.embedding->one_at_a_time;
  options_.between_records = context.embedding->between_records;
}

std::vector<Record> RecordLoop::read_input() {
  Transport& job = monitor_.transport();
  const Options& flags = context_.options;
  if (context_.embedding == nullptr) return find_records_together(job, flags.paths);
  std::vector<Record> records;
  run_together(job, [&] {
    for (const auto& [file, text] : context_.embedding->sources) {
      std::vector<Record> found = text ? split_records(file, *text) : find_records({file});
      records.insert(records.end(), std::make_move_iterator(found.begin()), std::make_move_iterator(found.end()));
    }
  });
  if (!all_have_the_same(job, records, mix(flags.seed, hash_text(flags.filter))))
    reject("the processes of this job must all run the same scenarios, with one seed");
  return records;
}

void RecordLoop::for_each_record(std::function<Outcome(const Record&)> compute) {
  of_record_ = std::move(compute);
  for (const Record& record : records_) add({[this, &record] { return of_record_(record); }, "", record.source});
}

int RecordLoop::run() { return run_tasks(tasks_, monitor_, options_); }

int RecordLoop::run_scenarios() { return run_suite(records_, context_.registry, monitor_, options_); }

}  // namespace shardsim::cli
