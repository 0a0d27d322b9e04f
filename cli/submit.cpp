#include <fmt/core.h>

#include <algorithm>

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

void warn_of_ignored_containers(const JobSpec& spec, Cluster& cluster, std::vector<std::string>& warnings) {
  const auto any_role = [&](auto holds) { return std::ranges::any_of(spec.roles, holds); };
  if (any_role([](const Role& role) { return role.image.empty() && !role.mounts.empty(); }))
    warnings.emplace_back(
        "volumeMounts are ignored without an image: the command sees each node's own paths");
  if (!any_role([](const Role& role) { return !role.image.empty(); })) return;
  const std::vector<NodeView> nodes = cluster.ask(ListNodes{}).nodes;
  const auto bare = std::ranges::count_if(
      nodes, [](const NodeView& node) { return !node.labels.contains(std::string(runtime_label)); });
  if (bare == 0) return;
  warnings.push_back(fmt::format(
      "image and volumeMounts are ignored {}: the command runs on the host, and sees its paths",
      bare == std::ssize(nodes)
          ? "as no node has a container runtime set"
          : fmt::format("on the {} of {} nodes with no container runtime set", bare, nodes.size())));
}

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
  warn_of_ignored_containers(spec, cluster, warnings);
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
