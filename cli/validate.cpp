#include "cli/commands.h"
#include "cli/job_page.h"
#include "cli/report.h"
#include "config/job_file.h"

namespace npuward {
namespace {

struct Options {
  std::string file;
  Format format = Format::table;
};

void fill(Page& page, const Validation& job) {
  if (is_quiet()) return;
  page.fields({{"Name", job.name},
               {"Project", job.project},
               {"Kind", name_of(job.kind)},
               {"Framework", name_of(job.framework)},
               {"Replicas", job.replicas},
               {"NPUs", job.npus}});
  add_policy(page, job.policy);
  add_compute(page, job.roles, job.topology, job.batch);
  add_containers(page, job.roles, job.batch);
  if (!job.warnings.empty()) page.heading("Warnings");
  for (const std::string& warning : job.warnings) page.paragraph(warning, section_indent);
}

int validate(const Options& options) {
  const auto [spec, names_project, warnings, obstacle] = or_exit(exit_usage, load_job_file(options.file));
  report(options.format,
         Validation{.name = spec.name,
                    .project = spec.project,
                    .framework = spec.framework,
                    .replicas = replica_count(spec),
                    .npus = npu_count(spec),
                    .sub_healthy_strategy = spec.policy.sub_healthy_strategy,
                    .recover_strategy = spec.policy.recover_strategy,
                    .fault_scheduling = spec.policy.fault_scheduling,
                    .fault_retry_times = spec.policy.fault_retry_times,
                    .roles = spec.roles,
                    .policy = spec.policy,
                    .warnings = warnings,
                    .kind = spec.kind,
                    .topology = spec.topology,
                    .batch = spec.batch},
         fill);
  return 0;
}

}  // namespace

void add_validate(Command& root) {
  Command& command = root.subcommand("validate", "Check a job file, and show how it is understood");
  Options& options = command.runs(validate);
  command.argument("FILE", "An AscendJob, Volcano Job or Deployment, as YAML or JSON; - is standard input",
                   into(options.file, parse_input_file));
  add_format_flag(command, options.format);
}

}  // namespace npuward
