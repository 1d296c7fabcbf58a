#include "sim/suite/job_input.hpp"

#include "collectives/together.hpp"
#include "tensor/error.hpp"
#include "tensor/random.hpp"

namespace shardsim {

bool all_have_the_same(Transport& job, const std::vector<Record>& records, uint64_t settings) {
  if (job.processes() == 1) return true;
  uint64_t fingerprint = settings;
  for (const Record& record : records) fingerprint = mix(fingerprint, hash_text(record.text));
  return job.all_equal(fingerprint);
}

std::vector<Record> find_records_together(Transport& job, const std::vector<std::string>& paths) {
  std::vector<Record> records;
  run_together(job, [&] { records = find_records(paths); });
  if (!all_have_the_same(job, records)) reject("the processes read different input; every host needs the same files");
  return records;
}

}  // namespace shardsim
