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

constexpr auto restart_policies =
    std::to_array<std::string_view>({"Never", "Always", "OnFailure", "ExitCode"});
constexpr auto success_policies = std::to_array<std::string_view>({"AllWorkers"});

void read_restart_policy(const Field& field, JobWarnings& warnings) {
  if (!field) return;
  const auto policy =
      restart_policies.at(field.as([](auto typed) { return parse_word(typed, restart_policies); }));
  if (policy != "Never") {
    warnings.add(
        fmt::format("restartPolicy {} has no effect: fault-retry-times restarts a job that crashes", policy));
  }
}

void read_roles(const Field& replica_specs, std::optional<Framework> framework, JobSpec& spec,
                JobWarnings& warnings) {
  replica_specs.require();
  spec.policy.grace_period = 0s;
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
    read_restart_policy(entry["restartPolicy"], warnings);
    PodTemplate pod = read_pod_template(entry["template"], warnings);
    pod.role.name = role_names.at(*position);
    pod.role.replicas = replicas;
    spec.roles.insert(leads ? spec.roles.begin() : spec.roles.end(), std::move(pod.role));
    // A save needs every rank, so the longest period holds for all.
    spec.policy.grace_period = std::max(spec.policy.grace_period, pod.grace_period);
  }
  if (spec.roles.empty()) replica_specs.reject("a job needs at least one replica");
  spec.framework = framework.value_or(Framework::pytorch);
}

// What npuward does anyway is not worth a warning.
void accept_only(const Field& field, std::string_view usual, JobWarnings& warnings) {
  if (field && !same_word(field.text(), usual)) warnings.no_effect(field.key());
}

}  // namespace

JobSpec read_ascend_job(const Field& job, JobWarnings& warnings) {
  JobSpec spec{.policy = read_policy_labels(job["metadata"], warnings)};
  JobPolicy& policy = spec.policy;
  std::optional<Framework> framework;
  if (const Field label = job_setting(job["metadata"], "framework"))
    framework = label.as(parse_name<Framework>);

  const Field body = job["spec"];
  read_roles(body["replicaSpecs"], framework, spec, warnings);
  if (const Field success = body["successPolicy"]; success && !success.word().empty()) {
    policy.all_workers_must_succeed =
        success.as([](auto typed) { return parse_word(typed, success_policies); }) == 0;
  }
  if (const Field limit = body["runPolicy"]["backoffLimit"]) {
    policy.backoff_limit = std::max(0, limit.integer(INT_MIN, INT_MAX));
  }
  const Field scheduling = body["runPolicy"]["schedulingPolicy"];
  if (const Field gang = scheduling["minAvailable"];
      gang && gang.integer(0, INT_MAX) != replica_count(spec)) {
    warnings.add(
        fmt::format("minAvailable has no effect: all {} replicas start together", replica_count(spec)));
  }
  accept_only(scheduling["queue"], "default", warnings);
  accept_only(body["schedulerName"], "volcano", warnings);

  const bool stops_gracefully = policy.fault_scheduling == FaultScheduling::grace ||
                                policy.sub_healthy_strategy == SubHealthyStrategy::grace_exit;
  if (stops_gracefully && policy.grace_period == 0s) {
    warnings.add("terminationGracePeriodSeconds is 0, which leaves no time to save");
  }
  return spec;
}

}  // namespace npuward
