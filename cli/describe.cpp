#include "cli/cluster.h"
#include "cli/commands.h"
#include "cli/job_page.h"
#include "cli/report.h"

namespace npuward {
namespace {

struct Options : JobOptions {
  Format format = Format::table;
};

int describe_job(const Options& options) {
  Cluster cluster(options);
  report(options.format, cluster.ask(GetJob{.job = cluster.find_job(options.name)}), add_job);
  return 0;
}

}  // namespace

void add_describe(Command& root) {
  Command& command = root.subcommand("describe", "Show all that is known of a job")
                         .subcommand("job", "Show a job's state, policy, pods, incidents and events");
  Options& options = command.runs(describe_job);
  add_format_flag(command, options.format);
  add_job_flags(command, options);
}

}  // namespace npuward
