#include "cli/cluster.h"
#include "cli/commands.h"
#include "cli/report.h"

namespace npuward {
namespace {

struct Options : JobOptions {
  ProcessRecovery process_recovery = ProcessRecovery::on;
  Format format = Format::table;
};

int set_job(const Options& options) {
  Cluster cluster(options);
  const SetProcessRecovery change{.job = cluster.find_job(options.name), .value = options.process_recovery};
  report_done(options.format, cluster.ask(change));
  return 0;
}

}  // namespace

void add_set(Command& root) {
  Command& command = root.subcommand("set", "Change a setting of a job that is running")
                         .subcommand("job", "Change a job's policy");
  Options& options = command.runs(set_job);
  command.required_option("--process-recover-enable", "on|pause|off",
                          "Whether faults may be mended without rescheduling",
                          into(options.process_recovery, parse_name<ProcessRecovery>));
  add_format_flag(command, options.format);
  add_job_flags(command, options);
}

}  // namespace npuward
