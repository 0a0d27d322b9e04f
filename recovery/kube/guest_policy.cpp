#include "recovery/kube/guest_policy.h"

#include <fmt/core.h>

#include "config/job_readers.h"
#include "config/stop_signal.h"
#include "config/text.h"
#include "recovery/kube/call.h"
#include "recovery/kube/pod_chips.h"

namespace npuward::kube {
namespace {

// No setting is longer, and some annotations are whole documents.
constexpr std::size_t longest_setting = 256;

void add_complaint(std::vector<Complaint>& all, const Fault& fault, std::string cause, bool is_certain) {
  if (fault.level != FaultLevel::sub_health && !interrupts_job(fault.level)) return;
  const Harm harm = interrupts_job(fault.level) ? Harm::interrupts : Harm::sub_healthy;
  all.push_back({harm, std::move(cause), fault.drill, is_certain});
}

Strings settings_of(const Pod& pod, const std::vector<Metadata>& owners) {
  Strings settings;
  const auto take = [&](const Metadata& metadata) {
    for (const Strings* source : {&metadata.annotations, &metadata.labels}) {
      for (const auto& [key, value] : *source) {
        if (!value.empty() && value.size() <= longest_setting) settings[in_lower_case(key)] = value;
      }
    }
  };
  take(pod.metadata);
  std::ranges::for_each(owners, take);
  return settings;
}

// The reader of job files does the reading, so that a label means the same in both places.
Result<JobPolicy> policy_in(const Strings& settings) {
  JobPolicy policy;
  std::string text = "Never-empty: {}\n";
  for (const auto& [key, value] : settings) text += yaml_string(key) + ": " + yaml_string(value) + "\n";
  const auto read = [&](const std::vector<Field>& documents) {
    const Field& all = documents.front();
    JobWarnings warnings;
    read_policy([&](std::string_view key) { return all[key]; }, policy, warnings);
    if (const Field signal = all["npuward.io/stop-signal"]) policy.stop_signal = signal.as(parse_stop_signal);
  };
  return read_yaml(text, "its labels", read).map([&] { return policy; });
}

Remedy choose_strategy(const JobPolicy& policy, Harm harm) {
  if (harm == Harm::drain) return {"graceExit", "npuward node drain"};
  const std::string scheduling = fmt::format("fault-scheduling: {}", name_of(policy.fault_scheduling));
  if (policy.fault_scheduling == FaultScheduling::off) return {"", scheduling};
  if (harm == Harm::interrupts)
    return {policy.fault_scheduling == FaultScheduling::grace ? "graceExit" : "forceExit", scheduling};
  const std::string strategy(name_of(policy.sub_healthy_strategy));
  const std::string rule = "subHealthyStrategy: " + strategy;
  if (policy.sub_healthy_strategy == SubHealthyStrategy::hot_switch)
    return {"", rule + ", which needs pods that npuward makes"};
  return {policy.sub_healthy_strategy == SubHealthyStrategy::ignore ? "" : strategy, rule};
}

}  // namespace

std::optional<Complaint> complaint_about(const Pod& pod, const controller::Node& node) {
  const NodeHealth& health = node.health;
  const std::string& name = node.record.name;
  std::vector<Complaint> all;
  if (const auto& hold = node.record.hold; hold && hold->kind == HoldKind::drain)
    all.push_back({Harm::drain, fmt::format("{} is being drained by {}", name, hold->by)});
  if (node.contact == controller::Contact::heard && !node.report.probe_owed && !probe_failed(health)) {
    const std::vector<PhysicalId> own = annotated_chips(pod);
    const bool has_all = npus_of(pod) >= std::ssize(health.chips);
    for (const ChipHealth& chip : health.chips) {
      const bool is_own = has_all || std::ranges::count(own, chip.physical_id) > 0;
      if (!is_own && !own.empty()) continue;
      for (const Fault& fault : chip.faults)
        add_complaint(all, fault, name + ' ' + describe_fault(chip, fault), is_own);
    }
    for (const Fault& fault : health.faults)
      add_complaint(all, fault, name + ": " + describe_fault(fault), true);
  }
  if (all.empty()) return std::nullopt;
  return std::ranges::min(
      all, {}, [](const Complaint& each) { return std::tuple(!each.is_certain, each.harm, each.is_drill); });
}

Remedy remedy_for(const Pod& pod, const std::vector<Metadata>& owners, Harm harm) {
  const Owner* owner = pod.metadata.controller();
  if (owner == nullptr || owner->kind == "DaemonSet" || owner->kind == "Node")
    return {"", "nothing would make the pod again on another node"};
  Strings settings = settings_of(pod, owners);
  const auto policy = policy_in(settings);
  if (!policy) return {"", policy.error()};
  Remedy remedy = choose_strategy(*policy, harm);
  // The others meet at rank 0's address, so they cannot outlive it.
  const bool is_leader =
      settings["hccl/rankindex"] == "0" && settings["huawei.com/recover_policy_path"] != "pod";
  remedy.signal = policy->stop_signal;
  remedy.whole_job = !policy->pod_rescheduling || is_leader;
  return remedy;
}

std::string path_of(const Owner& owner, const std::string& name_space) {
  constexpr auto kinds =
      std::to_array<std::string_view>({"mindxdl.gitee.com/AscendJob", "batch.volcano.sh/Job", "batch/Job",
                                       "apps/ReplicaSet", "apps/Deployment", "apps/StatefulSet"});
  const std::size_t slash = owner.api_version.find('/');
  const std::string group = owner.api_version.substr(0, slash);
  if (slash == std::string::npos || std::ranges::count(kinds, group + '/' + owner.kind) == 0) return "";
  return fmt::format("/apis/{}/{}/namespaces/{}/{}s/{}", group,
                     percent_encoded(owner.api_version.substr(slash + 1)), name_space,
                     in_lower_case(owner.kind), percent_encoded(owner.name));
}

}  // namespace npuward::kube
