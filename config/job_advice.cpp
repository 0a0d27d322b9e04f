// Settings that are each sound, and will not do together what their author expects.

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "config/job_readers.h"
#include "config/own_variables.h"
#include "config/text.h"

namespace npuward {
namespace {

// The beginnings of variables, ports and arguments that only MindIO and TaskD understand.
constexpr auto foreign_marks = std::to_array<std::string_view>(
    {"TTP_", "MINDIO_", "TASKD_", "MS_ENABLE_TFT", "HIGH_AVAILABILITY", "PROCESS_RECOVER",
     "ELASTIC_PROCESS_RECOVER_ENABLE", "ENABLE_RESTART_FAULT_PROCESS", "ttp-port", "taskd-port"});
constexpr auto foreign_arguments =
    std::to_array<std::string_view>({"--enable-high-availability", "mindio_ttp", "taskd"});

void advise_on_idle_settings(const JobPolicy& policy, JobWarnings& warnings) {
  const bool has_rungs = policy.recover_strategy.size() > 1;
  if (has_rungs && policy.process_recovery != ProcessRecovery::on) {
    warnings.add(fmt::format("recover-strategy has no effect while process-recover-enable is {}",
                             name_of(policy.process_recovery)));
  }
  if (policy.fault_scheduling != FaultScheduling::off) {
    if (has_rungs && policy.fault_retry_times == 0)
      warnings.add("recover-strategy applies to hardware faults alone until fault-retry-times is above 0");
    return;
  }
  for (const auto& [name, is_set] :
       {std::pair{"subHealthyStrategy", policy.sub_healthy_strategy != SubHealthyStrategy::ignore},
        std::pair{"fault-retry-times", policy.fault_retry_times > 0},
        std::pair{"pod-rescheduling", policy.pod_rescheduling}, std::pair{"recover-strategy", has_rungs}}) {
    if (is_set)
      warnings.add(fmt::format("{} has no effect without the label fault-scheduling: grace or force", name));
  }
}

void advise_on_restarts(const JobSpec& spec, JobWarnings& warnings) {
  const JobPolicy& policy = spec.policy;
  for (const Role& role : spec.roles) {
    if (role.restart_policy == RestartPolicy::never || policy.fault_retry_times == 0) continue;
    warnings.add(fmt::format(
        "under restartPolicy {} a failure spends none of fault-retry-times; that budget needs Never{}",
        name_of(role.restart_policy),
        spec.kind == JobKind::volcano_job ? ", and no policy that restarts on PodFailed" : ""));
  }
  const bool stops_gracefully = policy.fault_scheduling == FaultScheduling::grace ||
                                policy.sub_healthy_strategy == SubHealthyStrategy::grace_exit;
  if (stops_gracefully && policy.grace_period == 0s)
    warnings.add("terminationGracePeriodSeconds is 0, which leaves no time to save");
  if (spec.batch.min_available > 0 &&
      std::ranges::count(policy.recover_strategy, Rung::elastic_training) == 0)
    warnings.add("minAvailable has no effect without elastic-training: all replicas start together");
  if (policy.pod_rescheduling && spec.framework == Framework::tensorflow)
    warnings.add("pod-rescheduling is not meant for TensorFlow jobs; take the label away");
}

void advise_on_library(const JobPolicy& policy, JobWarnings& warnings) {
  std::vector<Rung> rungs = policy.recover_strategy;
  std::erase_if(rungs, [](Rung rung) { return rung >= Rung::dump; });
  if (!rungs.empty()) {
    warnings.add(fmt::format("recover-strategy {}: skipped unless the script uses npuward's trainer library",
                             fmt::join(names_in(rungs), ", ")));
  }
  if (std::ranges::count(policy.recover_strategy, Rung::dump) > 0)
    warnings.add(
        "recover-strategy dump: only SIGTERM and the grace period without npuward's trainer library");
  if (policy.sub_healthy_strategy == SubHealthyStrategy::hot_switch)
    warnings.add("hotSwitch: without npuward's trainer library, the job saves and resumes on the spare node");
}

void advise_on_mindio(JobDraft& draft) {
  std::vector<std::string> signs;
  const auto note = [&](std::string_view sign) {
    if (std::ranges::find(signs, sign) == signs.end()) signs.emplace_back(sign);
  };
  const auto inspect = [&](const std::string& name) {
    if (std::ranges::any_of(foreign_marks, [&](auto mark) { return name.starts_with(mark); })) note(name);
  };
  for (const Role& role : draft.spec.roles) {
    for (const Variable& variable : role.variables) inspect(variable.name);
    const std::string command = fmt::to_string(fmt::join(role.command, " "));
    for (const std::string_view argument : foreign_arguments) {
      if (command.find(argument) != std::string::npos) note(argument);
    }
  }
  for (const JobDraft::Pod& pod : draft.pods) {
    for (const Field& port : pod.container["ports"].items()) inspect(word_in(port["name"]));
  }
  if (signs.empty()) return;
  draft.warnings.add(fmt::format(
      "the job expects MindIO or TaskD ({}), which npuward does not serve; turn them off in the script",
      fmt::join(signs, ", ")));
}

}  // namespace

void advise_on_recovery(JobDraft& draft) {
  advise_on_idle_settings(draft.spec.policy, draft.warnings);
  advise_on_restarts(draft.spec, draft.warnings);
  advise_on_library(draft.spec.policy, draft.warnings);
  advise_on_mindio(draft);
}

void advise_on_variables(JobDraft& draft) {
  for (const Role& role : draft.spec.roles) {
    for (const Variable& variable : role.variables) {
      if (variable.field != PodField::chips && overrides_variable(draft.spec, variable.name))
        draft.warnings.add(fmt::format("the file's {} has no effect: npuward sets it", variable.name));
    }
  }
}

}  // namespace npuward
