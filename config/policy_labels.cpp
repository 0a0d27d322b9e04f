#include <fmt/core.h>

#include <algorithm>
#include <climits>

#include "config/job_readers.h"
#include "config/stop_signal.h"
#include "config/text.h"

namespace npuward {
namespace {

constexpr Duration shortest_timeout = 1ms;

// A YAML 1.1 tool that has been over the file leaves true and false in place of on and off.
Result<ProcessRecovery> parse_process_recovery(std::string_view text) {
  if (const auto on = parse_switch(text)) return *on ? ProcessRecovery::on : ProcessRecovery::off;
  return parse_name<ProcessRecovery>(text);
}

FaultScheduling read_fault_scheduling(const Field& field, JobWarnings& warnings) {
  if (parse_switch(field.text()) == false) return FaultScheduling::off;
  // MindCluster takes any other word for off. One that is nearly right is a slip that would cost the job.
  if (!suggestion(field.text(), names_of(FaultScheduling{})).empty())
    return field.as(parse_name<FaultScheduling>);
  warnings.add(field,
               fmt::format("fault-scheduling {} acts as off; use grace or force", in_quotes(field.word())));
  return FaultScheduling::off;
}

std::vector<Rung> read_recover_strategy(const Field& field) {
  if (!field.is_list()) return field.as(parse_recover_strategy);
  std::string names;
  for (const Field& item : field.items()) names.append(name_of(item.as(parse_name<Rung>))).append(",");
  return *parse_recover_strategy(names);
}

// A save needs every rank, so one signal holds for all roles.
int read_stop_signal(JobDraft& draft) {
  Field chosen = draft.setting("npuward.io/stop-signal");
  for (const JobDraft::Pod& pod : draft.pods) {
    const Field own = pod.container["lifecycle"]["stopSignal"];
    if (!chosen) chosen = own;
    if (own && own.as(parse_stop_signal) != chosen.as(parse_stop_signal))
      own.reject(fmt::format("a job has one stop signal, and line {} gives another", chosen.line()));
  }
  return chosen ? chosen.as(parse_stop_signal) : JobPolicy{}.stop_signal;
}

}  // namespace

void read_policy_labels(JobDraft& draft) {
  read_policy([&](std::string_view key) { return draft.setting(key); }, draft.spec.policy, draft.warnings);
  draft.spec.policy.stop_signal = read_stop_signal(draft);
}

void read_policy(const std::function<Field(std::string_view)>& setting, JobPolicy& policy,
                 JobWarnings& warnings) {
  if (const Field field = setting("fault-scheduling"))
    policy.fault_scheduling = read_fault_scheduling(field, warnings);
  if (const Field field = setting("subHealthyStrategy")) {
    policy.sub_healthy_strategy = field.as(parse_name<SubHealthyStrategy>);
  }
  if (const Field field = setting("recover-strategy")) {
    policy.recover_strategy = read_recover_strategy(field);
    policy.process_recovery = ProcessRecovery::on;
  }
  if (const Field field = setting("process-recover-enable"))
    policy.process_recovery = field.as(parse_process_recovery);
  if (const Field field = setting("pod-rescheduling")) policy.pod_rescheduling = field.as(parse_switch);
  // People write a huge number for "always".
  if (const Field field = setting("fault-retry-times"))
    policy.fault_retry_times = std::min(field.integer(0, INT_MAX), most_retries);
  if (const Field field = setting("wait-reschedule-timeout"))
    policy.wait_reschedule_timeout = field.duration(0s);
  if (const Field field = setting("npuward.io/standby-replicas")) {
    policy.standby_replicas = field.integer(0, most_replicas);
  }
  if (const Field field = setting("npuward.io/hang-timeout"))
    policy.hang_timeout = field.duration(shortest_timeout);
  if (const Field field = setting("npuward.io/log-timeout"))
    policy.log_timeout = field.duration(shortest_timeout);
  if (const Field field = setting("npuward.io/straggler-is-sub-healthy")) {
    policy.straggler_is_sub_healthy = field.as(parse_switch);
  }
}

}  // namespace npuward
