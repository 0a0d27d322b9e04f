#include "cli/project.h"

#include <fmt/format.h>

#include <climits>

#include "cli/cluster.h"
#include "cli/commands.h"
#include "health/text.h"

namespace npuward {
namespace {

struct Options : ClusterOptions {
  EditProject edit;
  bool force = false;
  Format format = Format::table;
};

void fill(Page& page, const std::vector<ProjectView>& projects) {
  if (projects.empty()) return page.paragraph("No projects.");
  std::vector<Row> rows;
  rows.reserve(projects.size());
  for (const ProjectView& project : projects) {
    rows.push_back({project.name, project.quota, project.allocated, static_cast<int>(project.secrets.size()),
                    describe_members(project)});
  }
  page.table({"NAME", "QUOTA", "ALLOCATED", "SECRETS", "MEMBERS"}, std::move(rows));
}

int list(const Options& options) {
  report_list(options.format, Cluster(options).ask(ListProjects{}).projects, fill);
  return 0;
}

int set(const Options& options) {
  report_done(options.format, Cluster(options).ask(options.edit));
  return 0;
}

int remove(const Options& options) {
  Cluster cluster(options);
  const ProjectView project = cluster.find_project(options.edit.name);
  if (!project.secrets.empty() && !options.force) {
    throw CommandError{
        exit_usage, fmt::format("{} has secrets, which would be lost for good; add --force", project.name)};
  }
  report_done(options.format, cluster.ask(EditProject{.name = project.name, .remove = true}));
  return 0;
}

Result<int> parse_quota(const std::string& typed) {
  if (same_word(typed, "none")) return -1;
  return parse_integer(typed, 0, INT_MAX).map_error([](const std::string& why) {
    return why + ", or use none";
  });
}

Setter into_users(std::vector<std::string>& users) {
  return [&users](const std::string& typed) -> Result<> {
    const auto names = text::words(typed, ", ");
    if (names.empty()) return fail("it cannot be empty");
    users.insert(users.end(), names.begin(), names.end());
    return {};
  };
}

Options& add_verb(Command& command, int (*run)(const Options&)) {
  Options& options = command.runs(run);
  if (run != list) command.argument("PROJECT", "The project", into(options.edit.name, parse_object_name));
  add_format_flag(command, options.format);
  add_config_flag(command, options);
  return options;
}

}  // namespace

std::string describe_members(const ProjectView& project) {
  return project.members.empty() ? "every user" : fmt::to_string(fmt::join(project.members, ", "));
}

void add_project(Command& root) {
  Command& project = root.subcommand("project", "List the projects, or change their quotas and members");
  add_verb(project.subcommand("list", "List the projects"), list);
  {
    Command& command = project.subcommand("set", "Create a project, or change its quota or members");
    EditProject& edit = add_verb(command, set).edit;
    command.option("--quota", "NPUS", "The most NPUs that its jobs may hold, or none",
                   into(edit.quota, parse_quota));
    command.repeated("--add-member", "USER", "Let a user in; with no members, it is open to all",
                     into_users(edit.add_members));
    command.repeated("--remove-member", "USER", "Take a user out", into_users(edit.remove_members));
  }
  Command& command = project.subcommand("delete", "Forget a project's quota, members and secrets");
  command.toggle("--force", "Even if it has secrets", add_verb(command, remove).force);
}

}  // namespace npuward
