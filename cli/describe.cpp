#include <fmt/format.h>

#include <climits>

#include "cli/cluster.h"
#include "cli/commands.h"
#include "cli/job_page.h"
#include "cli/node_page.h"
#include "cli/project.h"

namespace npuward {
namespace {

struct Options : JobOptions {
  std::string uuid;
  JobSections sections;
  std::optional<int> pod_limit;
  std::optional<int> event_limit;
  Format format = Format::table;
};

int describe_job(const Options& options) {
  if (options.name.empty() == options.uuid.empty())
    throw CommandError{exit_usage, "give either a job's name or --uuid"};
  Cluster cluster(options);
  const JobDetail job = cluster.ask(options.uuid.empty() ? GetJob{.job = cluster.find_job(options.name)}
                                                         : GetJob{.uuid = in_lower_case(options.uuid)});
  JobSections sections = options.sections;
  // A script must not lose pods or events to a limit that it never asked for.
  const bool is_brief = options.format == Format::table && verbosity() < Verbosity::verbose;
  sections.pod_limit = options.pod_limit.value_or(is_brief ? sections.pod_limit : -1);
  sections.event_limit = options.event_limit.value_or(is_brief ? sections.event_limit : -1);
  report(options.format, cut_down(job, sections), [&](Page& page, const JobDetail&) {
    if (is_quiet()) return page.paragraph(name_of(job.summary.state));
    add_job(page, job, sections);
  });
  return 0;
}

std::vector<ClusterEvent> recent_events(Cluster& cluster, ListEvents question, const Options& options) {
  question.limit = options.event_limit.value_or(question.limit);
  if (question.limit == 0) return {};
  if (question.limit < 0 || question.limit > most_events) question.limit = most_events;
  return cluster.ask(question).events;
}

int describe_node(const Options& options) {
  Cluster cluster(options);
  const NodeDescription node{cluster.find_node(options.name),
                             recent_events(cluster, {.node = options.name}, options)};
  report(options.format, node, [&](Page& page, const NodeDescription&) {
    if (is_quiet()) return page.paragraph(name_of(node.node.state));
    add_node_description(page, node);
  });
  return 0;
}

void fill_project(Page& page, const ProjectDescription& report) {
  const ProjectView& project = report.project;
  page.fields(
      {{"Name", project.name},
       {"NPUs", fmt::format("{} allocated, {}", project.allocated,
                            project.quota ? fmt::format("of a quota of {}", *project.quota) : "no quota")},
       {"Members", describe_members(project)}});
  if (is_quiet()) return;
  if (!project.secrets.empty()) {
    page.heading("Secrets");
    add_secrets(page, project.secrets, section_indent);
  }
  page.heading("Jobs");
  add_job_list(page, report.jobs, section_indent);
  add_cluster_events(page, report.events);
}

int describe_project(const Options& options) {
  Cluster cluster(options);
  const std::string name = options.name.empty() ? cluster.project() : options.name;
  report(options.format,
         ProjectDescription{cluster.find_project(name), cluster.ask(ListJobs{name}).jobs,
                            recent_events(cluster, {.project = name}, options)},
         fill_project);
  return 0;
}

Options& runs_description(Command& command, int (*run)(const Options&)) {
  Options& options = command.runs(run);
  command.option("--event-limit", "N", "The newest events to show (50); -1 for all",
                 into(options.event_limit, -1, INT_MAX));
  add_format_flag(command, options.format);
  return options;
}

void add_describe_job(Command& command) {
  Options& options = runs_description(command, describe_job);
  JobSections& sections = options.sections;
  command.optional_argument("JOB", "The job's name", into(options.name));
  command.option("--uuid", "UUID", "In place of a name; finds an old job of a reused name too",
                 into(options.uuid));
  command.option("--pod-limit", "N", "The pods to show (10); -1 for all",
                 into(options.pod_limit, -1, INT_MAX));
  command.toggle("--general", "State and policy (on; --general=false hides it)", sections.general);
  command.toggle("--compute", "Roles, NPUs, queue and placement rules (on)", sections.compute);
  command.toggle("--pods", "Where each replica runs (on)", sections.pods);
  command.toggle("--networks", "The rendezvous and the nodes' addresses (on)", sections.networks);
  command.toggle("--containers", "Commands and variables (off)", sections.containers);
  command.toggle("--incidents", "Each fault and its recovery (on)", sections.incidents);
  command.toggle("--events", "What happened, in order (on)", sections.events);
  add_cluster_flags(command, options);
}

}  // namespace

void add_describe(Command& root) {
  Command& describe = root.subcommand("describe", "Show all that is known of a job, a node or a project");
  add_describe_job(describe.subcommand("job", "Show a job's state, policy, pods, incidents and events"));
  {
    Command& command = describe.subcommand("node", "Show a node's state, labels, chips, faults and events");
    Options& options = runs_description(command, describe_node);
    command.argument("NODE", "The node", into(options.name));
    add_config_flag(command, options);
  }
  {
    Command& command = describe.subcommand("project", "Show a project's quota, members, secrets and jobs");
    Options& options = runs_description(command, describe_project);
    command.optional_argument("PROJECT", "The project (the configured one)",
                              into(options.name, parse_object_name));
    add_cluster_flags(command, options);
  }
}

}  // namespace npuward
