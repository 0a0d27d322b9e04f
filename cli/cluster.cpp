#include "cli/cluster.h"

#include <fmt/format.h>

#include <cstdlib>
#include <thread>

#include "cli/report.h"

namespace npuward {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

constexpr Duration answer_timeout = 10s;
constexpr Duration shortest_answer_timeout = 1s;
constexpr Duration retry_pause = 200ms;
// How long to wait for a controller that has never answered, and so may not exist.
constexpr Duration first_contact_timeout = 1min;

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::string as_traced(Request request) {
  if (auto* secret = std::get_if<SetSecret>(&request)) {
    for (auto& [key, value] : secret->values) value = "(secret)";
  }
  return as_data(Format::yaml, request);
}

template <class View>
View find_named(const std::vector<View>& views, const std::string& name, std::string_view kind) {
  std::vector<std::string_view> names;
  for (const View& view : views) {
    if (view.name == name) return view;
    names.push_back(view.name);
  }
  throw CommandError{exit_failure,
                     fmt::format("there is no {} {}{}", kind, in_quotes(name), suggestion(name, names))};
}

}  // namespace

fs::path config_path(const ClusterOptions& options) {
  if (!options.config.empty()) return options.config;
  if (std::string named = variable("NPUWARD_CONFIG"); !named.empty()) return named;
  const std::string folder = variable("XDG_CONFIG_HOME");
  return (folder.empty() ? fs::path(variable("HOME")) / ".config" : fs::path(folder)) / "npuward/cli.yaml";
}

fs::path find_config(const ClusterOptions& options) {
  fs::path usual = config_path(options);
  if (!options.config.empty() || !variable("NPUWARD_CONFIG").empty() || fs::exists(usual)) return usual;
  throw CommandError{
      exit_usage,
      fmt::format("no cluster is configured: use --config FILE, set NPUWARD_CONFIG, or write {}.\n"
                  "With a token from an operator: npuward join TOKEN\n"
                  "To try one with simulated NPUs: npuward sandbox up DIR",
                  usual.string())};
}

void add_config_flag(Command& command, ClusterOptions& options) {
  command.option("--config", "FILE", "The cluster to use ($NPUWARD_CONFIG, or ~/.config/npuward/cli.yaml)",
                 into(options.config));
}

void add_cluster_flags(Command& command, ClusterOptions& options) {
  command.option("-p,--project", "PROJECT", "The project, in place of the configured one",
                 into(options.project, parse_object_name));
  add_config_flag(command, options);
}

void add_job_flags(Command& command, JobOptions& options) {
  command.argument("JOB", "The job", into(options.name));
  add_cluster_flags(command, options);
}

Cluster::Cluster(const ClusterOptions& options)
    : settings_(or_exit(exit_usage, load_cli_settings(find_config(options)))),
      configured_project_(settings_.project),
      project_was_given_(!options.project.empty()),
      client_(or_exit(exit_usage, Client::connect(settings_.link))) {
  if (project_was_given_) settings_.project = options.project;
  trace(Verbosity::verbose, fmt::format("{} names the controller {}; the project is {}",
                                        find_config(options).string(), settings_.link.endpoint, project()));
}

NodeView Cluster::find_node(const std::string& name) {
  const auto one = try_ask(ListNodes{name});
  return find_named(one && !one->nodes.empty() ? one->nodes : ask(ListNodes{}).nodes, name, "node");
}

ProjectView Cluster::find_project(const std::string& name) {
  std::vector<ProjectView> projects = ask(ListProjects{}).projects;
  projects.push_back({.name = configured_project_});  // It is there to be used, though nothing has yet.
  return find_named(projects, name, "project");
}

JobName Cluster::find_job(const std::string& name) {
  JobName usual{.project = project(), .name = name};
  const auto found = try_ask(GetJob{.job = usual, .history = false});
  if (found) return usual;
  const JobList all = ask(ListJobs{.project = project_was_given_ ? project() : ""});
  std::vector<std::string_view> names;
  std::vector<std::string> projects;
  for (const JobSummary& job : all.jobs) {
    names.push_back(job.name);
    if (job.name == name) projects.push_back(job.project);
  }
  if (projects.empty()) throw CommandError{exit_failure, found.error() + suggestion(name, names)};
  if (projects.size() > 1) {
    throw CommandError{exit_usage, fmt::format("the projects {} each have a job {}; choose one with -p",
                                               fmt::join(projects, ", "), name)};
  }
  return {.project = projects.front(), .name = name};
}

void Cluster::outlast_restarts(std::optional<Clock::time_point> deadline) {
  outlasts_restarts_ = true;
  deadline_ = deadline;
}

Reply Cluster::exchange(const Request& request) {
  const auto start = Clock::now();
  const bool shows_messages = verbosity() == Verbosity::debug;
  if (shows_messages) trace(Verbosity::debug, "asking\n" + as_traced(request));
  for (bool is_first_try = true;; is_first_try = false) {
    const auto left = deadline_ ? std::chrono::floor<Duration>(*deadline_ - Clock::now()) : answer_timeout;
    auto reply = client_.exchange(request, std::clamp(left, shortest_answer_timeout, answer_timeout));
    if (reply) {
      has_answered_ = true;
      const auto type_of = [](const auto& message) { return message.type; };
      trace(Verbosity::verbose,
            fmt::format("{} was answered in {}", std::visit(type_of, request),
                        format_duration(std::chrono::floor<Duration>(Clock::now() - start))));
      if (shows_messages) trace(Verbosity::debug, "the answer\n" + as_data(Format::yaml, *reply));
      return *std::move(reply);
    }
    if (deadline_ && Clock::now() >= *deadline_)
      throw CommandError{exit_timed_out, "timed out: " + reply.error()};
    if (!outlasts_restarts_ || (!has_answered_ && Clock::now() - start > first_contact_timeout)) {
      throw CommandError{exit_unreachable, reply.error()};
    }
    if (is_first_try) print_warnings({reply.error() + "; still trying"});
    std::this_thread::sleep_for(retry_pause);
  }
}

}  // namespace npuward
