#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <climits>

#include "config/job_readers.h"
#include "config/text.h"

namespace npuward {
namespace {

// Each framework's leader, in the order of Framework, and then the role that they all have.
constexpr auto role_names = std::to_array<std::string_view>({"Master", "Scheduler", "Chief", "Worker"});
constexpr std::size_t worker = role_names.size() - 1;

constexpr auto success_policies = std::to_array<std::string_view>({"AllWorkers"});

void read_roles(JobDraft& draft, const Field& replica_specs) {
  replica_specs.require();
  std::optional<Framework> framework;
  if (const Field label = draft.setting("framework")) framework = label.as(parse_name<Framework>);
  for (const Field& entry : replica_specs.entries()) {
    const auto position = parse_word(entry.key(), role_names);
    if (!position) entry.reject(position.error());
    const bool leads = *position != worker;
    if (leads && !framework) framework = static_cast<Framework>(*position);
    if (leads && *framework != static_cast<Framework>(*position)) {
      entry.reject(fmt::format("a {} job's roles are {} and Worker", name_of(*framework),
                               role_names.at(static_cast<std::size_t>(*framework))));
    }
    const int replicas = entry["replicas"] ? entry["replicas"].integer(0, most_replicas) : 1;
    if (leads && replicas != 1) entry["replicas"].reject("must be 1; the other replicas go under Worker");
    if (replicas == 0) {
      entry.dismiss();
      continue;
    }
    Role& role = add_role(draft, std::string(role_names.at(*position)), replicas, entry["template"], leads);
    if (const Field policy = entry["restartPolicy"])
      role.restart_policy = policy.as(parse_name<RestartPolicy>);
  }
  if (draft.spec.roles.empty()) replica_specs.reject("a job needs at least one replica");
  const Field label = draft.setting("framework");  // Now the pods' labels count too.
  draft.spec.framework = framework.value_or(label ? label.as(parse_name<Framework>) : Framework::pytorch);
}

}  // namespace

void read_ascend_job(JobDraft& draft) {
  JobPolicy& policy = draft.spec.policy;
  const Field body = draft.job["spec"];
  read_roles(draft, body["replicaSpecs"]);
  if (const Field success = body["successPolicy"]; !word_in(success).empty()) {
    policy.all_workers_must_succeed =
        success.as([](auto typed) { return parse_word(typed, success_policies); }) == 0;
  }
  const Field run_policy = body["runPolicy"];
  if (const Field limit = run_policy["backoffLimit"])
    policy.backoff_limit = std::max(0, limit.integer(INT_MIN, INT_MAX));
  read_deadline(draft, run_policy["activeDeadlineSeconds"]);
  const Field scheduling = run_policy["schedulingPolicy"];
  read_min_available(draft, scheduling["minAvailable"]);
  read_queue(draft, scheduling["queue"]);
  read_priority_class(draft, scheduling["priorityClass"]);
  draft.warnings.accept_only(body["schedulerName"], "volcano");
}

}  // namespace npuward
