#include "cli/together.hpp"

#include "tensor/random.hpp"

namespace shardsim::cli {

void run_together(Transport& job, FunctionRef<void()> work) {
  Bytes message;
  try {
    work();
  } catch (const Error& error) {
    message = job.process() == 0 ? error.what() : fmt::format("on process {}: {}", job.process(), error.what());
  }
  Bytes first;
  for (Bytes& other : job.gather(std::move(message))) {
    if (first.empty()) first = std::move(other);
  }
  first = job.broadcast(std::move(first));
  if (!first.empty()) throw InvalidInput(first);
}

std::vector<Record> find_records_together(const Context& context) {
  std::vector<Record> records;
  run_together(context.job, [&] { records = find_records(context.options.paths); });
  if (context.job.processes() == 1) return records;
  uint64_t fingerprint = 0;
  for (const Record& record : records) fingerprint = mix(fingerprint, hash_text(record.text));
  if (!context.job.all_equal(fingerprint))
    reject("the processes read different input; every host needs the same files");
  return records;
}

}  // namespace shardsim::cli
