#include "cli/cluster.h"
#include "cli/commands.h"
#include "cli/report.h"

namespace npuward {
namespace {

struct Options : ClusterOptions {
  Format format = Format::table;
};

void fill(Page& page, const std::vector<JobSummary>& jobs) {
  if (jobs.empty()) return page.paragraph("No jobs.");
  std::vector<Row> rows;
  rows.reserve(jobs.size());
  for (const JobSummary& job : jobs) {
    rows.push_back({job.name, job.project, job.owner, state_cell(job.state), job.replicas, job.npus, job.step,
                    job.recoveries, age_of(job.submitted), job.reason});
  }
  page.table({"NAME", "PROJECT", "OWNER", "STATE", "REPLICAS", "NPUS", "STEP", "RECOVERIES", "AGE", "REASON"},
             std::move(rows));
}

int list_jobs(const Options& options) {
  report(options.format, Cluster(options).ask(ListJobs{.project = options.project}).jobs, fill);
  return 0;
}

}  // namespace

void add_jobs(Command& root) {
  Command& command = root.subcommand("jobs", "List the jobs of every project, or of one");
  Options& options = command.runs(list_jobs);
  add_format_flag(command, options.format);
  add_cluster_flags(command, options);
}

}  // namespace npuward
