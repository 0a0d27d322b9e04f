#include "config/job_file.h"
#include "tests/fuzz/target.h"

void npuward::fuzz(std::string_view input) {
  const auto job = parse_job_file(input, "job.yaml");
  if (!job) return require(job.error().starts_with("job.yaml:"));
  require(!job->obstacle.empty() || check_job(job->spec).has_value());
}
