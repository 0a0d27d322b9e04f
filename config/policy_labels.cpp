#include <fmt/core.h>

#include "config/job_readers.h"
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
  if (!field || parse_switch(field.text()) == false) return FaultScheduling::off;
  if (same_word(field.text(), "external-grace") || same_word(field.text(), "external-force")) {
    warnings.add(
        fmt::format("fault-scheduling {} acts as off: nothing here reschedules for it", field.word()));
    return FaultScheduling::off;
  }
  return field.as(parse_name<FaultScheduling>);
}

std::vector<Rung> read_recover_strategy(const Field& field) {
  if (!field.is_list()) return field.as(parse_recover_strategy);
  std::string names;
  for (const Field& item : field.items()) names.append(name_of(item.as(parse_name<Rung>))).append(",");
  return *parse_recover_strategy(names);
}

void warn_of_idle_settings(const JobPolicy& policy, JobWarnings& warnings) {
  const bool has_rungs = policy.recover_strategy.size() > 1;
  if (has_rungs && policy.process_recovery != ProcessRecovery::on) {
    warnings.add(fmt::format("recover-strategy has no effect while process-recover-enable is {}",
                             name_of(policy.process_recovery)));
  }
  if (policy.fault_scheduling != FaultScheduling::off) return;
  for (const auto& [name, is_set] :
       {std::pair{"subHealthyStrategy", policy.sub_healthy_strategy != SubHealthyStrategy::ignore},
        std::pair{"fault-retry-times", policy.fault_retry_times > 0},
        std::pair{"pod-rescheduling", policy.pod_rescheduling}, std::pair{"recover-strategy", has_rungs}}) {
    if (is_set)
      warnings.add(fmt::format("{} has no effect without the label fault-scheduling: grace or force", name));
  }
}

}  // namespace

Field job_setting(const Field& metadata, std::string_view key) {
  const auto is_set = [](const Field& field) { return field && (field.is_list() || !field.word().empty()); };
  const Field label = metadata["labels"][key];
  const Field annotation = metadata["annotations"][key];
  if (is_set(label) && is_set(annotation) && !same_word(label.text(), annotation.word())) {
    annotation.reject("a label gives this another value; keep one of them");
  }
  if (is_set(label)) return label;
  return is_set(annotation) ? annotation : Field(nullptr, std::string(key), metadata.line());
}

JobPolicy read_policy_labels(const Field& metadata, JobWarnings& warnings) {
  const auto setting = [&](std::string_view key) { return job_setting(metadata, key); };
  JobPolicy policy;
  policy.fault_scheduling = read_fault_scheduling(setting("fault-scheduling"), warnings);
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
  if (const Field field = setting("fault-retry-times"))
    policy.fault_retry_times = field.integer(0, most_retries);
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
  warn_of_idle_settings(policy, warnings);
  return policy;
}

}  // namespace npuward
