// The kinds of job that know nothing of frameworks: Volcano's Job, and Kubernetes' Job and Deployment.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <climits>

#include "config/job_readers.h"
#include "config/text.h"

namespace npuward {
namespace {

constexpr int default_max_retry = 3;
constexpr int default_backoff_limit = 6;

constexpr auto events = std::to_array<std::string_view>(
    {"*", "PodFailed", "PodEvicted", "PodPending", "PodRunning", "TaskCompleted", "TaskFailed", "Unknown",
     "OutOfSync", "CommandIssued", "JobUpdated"});
constexpr auto actions = std::to_array<std::string_view>(
    {"RestartJob", "RestartTask", "RestartPod", "RestartPartition", "Ignore", "CompleteJob", "AbortJob",
     "TerminateJob", "ResumeJob", "SyncJob", "EnqueueJob"});

std::string_view read_one_of(const Field& field, std::span<const std::string_view> words) {
  return words[field.as([&](auto typed) { return parse_word(typed, words); })];
}

struct Policies {
  std::optional<RestartPolicy> on_failure;  // What a failed pod leads to, where they say.
  bool completes_job = false;               // What a task's success does.
};

Policies read_policies(JobDraft& draft, const Field& policies) {
  Policies read;
  for (const Field& policy : policies.items()) {
    const std::string_view action = policy["action"] ? read_one_of(policy["action"], actions) : "RestartJob";
    const bool restarts = action.starts_with("Restart");
    std::vector<Field> triggers = policy["events"].items();
    if (policy["event"]) triggers.push_back(policy["event"]);
    for (const Field& trigger : triggers) {
      const std::string_view event = read_one_of(trigger, events);
      if (event == "PodFailed" || event == "TaskFailed" || event == "*") {
        if (!read.on_failure) read.on_failure = restarts ? RestartPolicy::on_failure : RestartPolicy::never;
      } else if (event == "TaskCompleted" && action == "CompleteJob") {
        read.completes_job = true;
      } else if (event != "PodEvicted" || (!restarts && action != "Ignore")) {
        draft.warnings.no_effect(fmt::format("policies {}/{}", event, action));
      }
    }
  }
  return read;
}

// MindCluster's files of these kinds name the framework in a variable, or by the container's name.
Framework find_framework(JobDraft& draft) {
  if (const Field label = draft.setting("framework")) return label.as(parse_name<Framework>);
  const std::vector<Variable>& variables = draft.spec.roles.front().variables;
  const auto variable = std::ranges::find(variables, "framework", &Variable::name);
  const std::string hint =
      variable != variables.end() ? variable->value : word_in(draft.pods.front().container["name"]);
  return same_word(hint, "tf") ? Framework::tensorflow
                               : parse_name<Framework>(hint).value_or(Framework::pytorch);
}

Role& add_only_role(JobDraft& draft, const Field& replicas) {
  const Field body = draft.job["spec"];
  body["template"].require();
  body["selector"].dismiss();
  Role& role = add_role(draft, "Worker", replicas ? replicas.integer(1, most_replicas) : 1, body["template"]);
  draft.spec.policy.all_workers_must_succeed = true;
  draft.spec.framework = find_framework(draft);
  return role;
}

}  // namespace

void read_volcano_job(JobDraft& draft) {
  const Field body = draft.job["spec"];
  JobPolicy& policy = draft.spec.policy;
  policy.all_workers_must_succeed = true;
  const auto for_all_tasks = read_policies(draft, body["policies"]);
  body["tasks"].require();
  for (const Field& task : body["tasks"].items()) {
    const int replicas = task["replicas"] ? task["replicas"].integer(0, most_replicas) : 1;
    if (replicas == 0) {
      task.dismiss();
      continue;
    }
    const std::string name = task["name"] ? task["name"].word() : fmt::format("default{}", draft.pods.size());
    const bool leads = same_word(name, "master") || same_word(name, "chief") || same_word(name, "scheduler");
    Role& role = add_role(draft, name, replicas, task["template"], leads);
    const auto own = read_policies(draft, task["policies"]);
    // Under any other restartPolicy a pod never counts as failed.
    if (role.restart_policy == RestartPolicy::never)
      role.restart_policy = own.on_failure.value_or(for_all_tasks.on_failure.value_or(RestartPolicy::never));
    role.completes_job = own.completes_job || for_all_tasks.completes_job;
  }
  if (draft.spec.roles.empty()) body["tasks"].reject("a job needs at least one replica");
  const int max_retry = body["maxRetry"] ? body["maxRetry"].integer(0, INT_MAX) : 0;
  policy.backoff_limit = max_retry > 0 ? max_retry : default_max_retry;
  draft.spec.framework = find_framework(draft);
  read_volcano_plugins(draft, body["plugins"]);
  read_min_available(draft, body["minAvailable"]);
  read_queue(draft, body["queue"]);
  read_priority_class(draft, body["priorityClassName"]);
  read_deadline(draft, body["activeDeadlineSeconds"]);
  draft.warnings.accept_only(body["schedulerName"], "volcano");
}

void read_kubernetes_job(JobDraft& draft) {
  const Field body = draft.job["spec"];
  Role& role = add_only_role(draft, body["parallelism"]);
  const int limit = body["backoffLimit"] ? body["backoffLimit"].integer(0, INT_MAX) : default_backoff_limit;
  // Kubernetes replaces a failed pod whatever its restartPolicy, and takes a limit of 0 at its word.
  role.restart_policy = limit > 0 ? RestartPolicy::on_failure : RestartPolicy::never;
  draft.spec.policy.backoff_limit = limit;
  if (same_word(word_in(body["completionMode"]), "Indexed"))
    role.variables.insert(role.variables.begin(), {.name = "JOB_COMPLETION_INDEX", .field = PodField::index});
  draft.warnings.accept_only(body["completions"], std::to_string(role.replicas));
  read_deadline(draft, body["activeDeadlineSeconds"]);
}

void read_deployment(JobDraft& draft) {
  add_only_role(draft, draft.job["spec"]["replicas"]).restart_policy = RestartPolicy::always;
  draft.warnings.accept_only(draft.pods.front().spec["restartPolicy"], "Always");
}

}  // namespace npuward
