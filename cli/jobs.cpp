#include "cli/cluster.h"
#include "cli/commands.h"
#include "cli/job_page.h"
#include "cli/report.h"

namespace npuward {
namespace {

struct Options : ClusterOptions {
  Format format = Format::table;
};

int list_jobs(const Options& options) {
  report_list(options.format, Cluster(options).ask(ListJobs{.project = options.project}).jobs,
              [](Page& page, const auto& jobs) { add_job_list(page, jobs); });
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
