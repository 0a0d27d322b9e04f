#pragma once

#include <string>

#include "cli/command_line.h"
#include "daemon/wire/client.h"

namespace npuward {

struct ClusterOptions {
  std::string config;
  std::string project;
};

struct JobOptions : ClusterOptions {
  std::string name;
};

// The most that one ListEvents gives.
constexpr int most_events = 10'000;

// The first gives where the settings belong, whether or not they exist.
std::filesystem::path config_path(const ClusterOptions& options);
std::filesystem::path find_config(const ClusterOptions& options);
void add_config_flag(Command& command, ClusterOptions& options);
void add_cluster_flags(Command& command, ClusterOptions& options);
void add_job_flags(Command& command, JobOptions& options);

// A command's line to the controller. Whatever goes wrong on it ends the command.
class Cluster {
 public:
  explicit Cluster(const ClusterOptions& options);

  [[nodiscard]] const CliSettings& settings() const { return settings_; }
  [[nodiscard]] const std::string& project() const { return settings_.project; }

  // Without -p, a name that the default project lacks may be found in exactly one other.
  JobName find_job(const std::string& name);
  NodeView find_node(const std::string& name);
  ProjectView find_project(const std::string& name);

  // From now on, ask again while the controller is away. Only for questions that change nothing.
  // Past `deadline`, the command ends as timed out.
  void outlast_restarts(std::optional<std::chrono::steady_clock::time_point> deadline = std::nullopt);

  // An error is a refusal.
  template <class Question>
  Result<typename Question::Answer> try_ask(const Question& question) {
    Reply reply = exchange(question);
    if (auto* answer = std::get_if<typename Question::Answer>(&reply)) return std::move(*answer);
    const auto* refused = std::get_if<Refused>(&reply);
    return fail(refused != nullptr ? refused->reason : "the controller answered another question");
  }

  template <class Question>
  typename Question::Answer ask(const Question& question) {
    return or_exit(exit_failure, try_ask(question));
  }

 private:
  Reply exchange(const Request& request);

  CliSettings settings_;
  std::string configured_project_;
  bool project_was_given_;
  Client client_;
  bool has_answered_ = false;
  bool outlasts_restarts_ = false;
  std::optional<std::chrono::steady_clock::time_point> deadline_;
};

}  // namespace npuward
