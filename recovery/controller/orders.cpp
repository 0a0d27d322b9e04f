#include "recovery/controller/orders.h"

#include <algorithm>
#include <cctype>

namespace npuward::controller {
namespace {

using std::to_string;

template <class Format>
std::string list_chips(const std::vector<AssignedChip>& chips, Format format) {
  std::string list;
  for (std::size_t position = 0; position < chips.size(); ++position)
    list += (position > 0 ? "," : "") + format(position);
  return list;
}

std::string lower_case(std::string text) {
  std::ranges::transform(text, text.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return text;
}

Environment framework_variables(const JobRecord& job, const InstanceRecord& instance,
                                const std::string& node_address) {
  const Seat& seat = instance.directive.seat;
  const Generation& generation = instance.directive.generation;
  const std::string port = to_string(generation.command_port);
  const std::string world = to_string(seat.chips_in_all > 0 ? seat.chips_in_all : seat.replicas);
  const std::string local = to_string(std::max<std::size_t>(instance.chips.size(), 1));
  // A leader without NPUs takes no rank from the workers.
  const bool leader_is_apart = job.spec.roles.front().npus == 0 && seat.chips_in_all > 0;
  const std::string rank = to_string(std::max(seat.index - (leader_is_apart ? 1 : 0), 0));
  switch (job.spec.framework) {
    case Framework::mindspore:
      return {{"MS_SCHED_HOST", generation.address},
              {"MS_SCHED_PORT", port},
              {"MS_WORKER_NUM", world},
              {"MS_LOCAL_WORKER", local},
              {"MS_NODE_RANK", rank},
              {"MS_SERVER_NUM", "0"},
              {"MS_ROLE", instance.replica == 0 ? "MS_SCHED" : "MS_WORKER"},
              {"NPU_POD", instance.chips.empty() ? "false" : "true"}};
    case Framework::tensorflow:
      return {{"CM_CHIEF_IP", generation.address}, {"CM_CHIEF_PORT", port}, {"CM_WORKER_SIZE", world},
              {"CM_LOCAL_WORKER", local},          {"CM_RANK", rank},       {"CM_CHIEF_DEVICE", "0"},
              {"CM_WORKER_IP", node_address}};
    default:
      return {
          {"MASTER_ADDR", generation.address},
          {"MASTER_PORT", port},
          {"WORLD_SIZE", world},
          {"LOCAL_WORLD_SIZE", local},
          {"RANK", rank},
          {"LOCAL_RANK", instance.chips.empty() ? "0" : list_chips(instance.chips, [](std::size_t position) {
             return to_string(position);
           })}};
  }
}

Environment container_variables(const JobRecord& job, const InstanceRecord& instance,
                                const std::string& node_address) {
  const Role& role = role_of(job.spec, instance.replica);
  const auto& chips = instance.chips;
  const std::string chip_names = list_chips(chips, [&](std::size_t position) {
    return "Ascend910-" + to_string(static_cast<int>(chips[position].physical_id));
  });
  Environment environment = framework_variables(job, instance, node_address);
  environment.insert({
      {"ASCEND_VISIBLE_DEVICES", chip_names},
      // With no container to hide the other chips, this is what keeps the job on its own.
      {"ASCEND_RT_VISIBLE_DEVICES", list_chips(chips,
                                               [&](std::size_t position) {
                                                 return to_string(static_cast<int>(chips[position].logic_id));
                                               })},
      {"MINDX_TASK_ID", job.uuid},
      {"REPLICA_TYPE", lower_case(role.name)},
      {"NPUWARD_JOB", job.spec.name},
      {"NPUWARD_JOB_ID", job.uuid},
      {"NPUWARD_NODE", instance.node},
      {"NPUWARD_NPUS", to_string(chips.size())},
      {"NPUWARD_REPLICAS", to_string(replica_count(job.spec))},
      {"NPUWARD_GENERATION", to_string(instance.directive.generation.number)},
  });
  const std::map<PodField, std::string> fields{
      {PodField::address, node_address},
      {PodField::node_name, instance.node},
      {PodField::pod_name, job.spec.name + '-' + to_string(instance.replica)},
      {PodField::project, job.spec.project},
      {PodField::chips, chip_names}};
  // Ours win, as the Ascend Operator's do: they come last in the container's list.
  Environment own;
  for (const Variable& variable : role.variables)
    own[variable.name] = variable.field ? fields.at(*variable.field) : variable.value;
  environment.merge(own);
  return environment;
}

}  // namespace

InstanceOrder order_for(const JobRecord& job, const InstanceRecord& instance,
                        const std::string& node_address) {
  const Role& role = role_of(job.spec, instance.replica);
  const JobPolicy& policy = job.spec.policy;
  return {.instance = instance.id,
          .job = job.uuid,
          .revision = instance.revision,
          .directive = instance.directive,
          .launch = {.command = role.command,
                     .ranks = job.spec.ranks,
                     .environment = container_variables(job, instance, node_address),
                     .directory = role.directory,
                     .fallback_directory = job.spec.submitted_from,
                     .run_as = job.run_as,
                     .chips = instance.chips,
                     .grace_period = policy.grace_period,
                     .max_restarts = policy.fault_retry_times,
                     .hang_timeout = policy.hang_timeout,
                     .log_timeout = policy.log_timeout}};
}

}  // namespace npuward::controller
