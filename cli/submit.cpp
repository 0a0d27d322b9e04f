#include <fmt/core.h>

#include "cli/cluster.h"
#include "cli/commands.h"
#include "cli/report.h"
#include "config/job_file.h"

namespace npuward {
namespace {

struct Options : ClusterOptions {
  std::string file;
  Format format = Format::table;
};

int submit(const Options& options) {
  auto [spec, names_project, warnings, obstacle] = or_exit(exit_usage, load_job_file(options.file));
  if (!obstacle.empty()) throw CommandError{exit_usage, obstacle};
  if (names_project && !options.project.empty() && options.project != spec.project) {
    throw CommandError{exit_usage, fmt::format("the file's namespace is {}, but -p says {}; drop one of them",
                                               spec.project, options.project)};
  }
  Cluster cluster(options);
  if (!names_project) spec.project = cluster.project();
  std::error_code no_directory;
  spec.submitted_from = std::filesystem::current_path(no_directory);
  const Done done = cluster.ask(SubmitJob{spec});
  warnings.insert(warnings.end(), done.warnings.begin(), done.warnings.end());
  report(options.format, Submission{spec.name, spec.project, warnings},
         [](Page& page, const Submission& job) {
           if (is_quiet()) return page.paragraph(job.name);
           print_warnings(job.warnings);
           page.paragraph(fmt::format("Submitted {} to the project {}.", job.name, job.project));
         });
  return 0;
}

}  // namespace

void add_submit(Command& root) {
  Command& command = root.subcommand("submit", "Send a job file to the cluster");
  Options& options = command.runs(submit);
  command.argument("FILE", "An AscendJob, Volcano Job or Deployment, as YAML or JSON; - is standard input",
                   into(options.file, parse_input_file));
  add_format_flag(command, options.format);
  add_cluster_flags(command, options);
}

}  // namespace npuward
