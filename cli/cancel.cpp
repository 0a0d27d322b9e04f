#include "cli/cluster.h"
#include "cli/commands.h"
#include "cli/report.h"

namespace npuward {
namespace {

struct Options : JobOptions {
  bool force = false;
  Format format = Format::table;
};

int cancel(const Options& options) {
  Cluster cluster(options);
  report_done(options.format,
              cluster.ask(CancelJob{.job = cluster.find_job(options.name), .force = options.force}));
  return 0;
}

}  // namespace

void add_cancel(Command& root) {
  Command& command = root.subcommand("cancel", "Stop a job, giving it its grace period to save");
  Options& options = command.runs(cancel);
  command.toggle("--force", "Kill it at once", options.force);
  add_format_flag(command, options.format);
  add_job_flags(command, options);
}

}  // namespace npuward
