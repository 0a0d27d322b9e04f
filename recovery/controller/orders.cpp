#include "recovery/controller/orders.h"

#include <fmt/core.h>

#include <algorithm>

#include "config/own_variables.h"
#include "config/references.h"
#include "config/text.h"
#include "recovery/controller/member_files.h"
#include "recovery/controller/projects.h"

namespace npuward::controller {
namespace {

using std::to_string;

constexpr std::size_t most_program_bytes = std::size_t{2} << 20U;

template <class Format>
std::string list_chips(const std::vector<AssignedChip>& chips, Format format) {
  std::string list;
  for (std::size_t position = 0; position < chips.size(); ++position)
    list += (position > 0 ? "," : "") + format(position);
  return list;
}

std::string chip_names(const Role& role, const std::vector<AssignedChip>& chips) {
  const std::string model = role.chip_model.empty() ? "Ascend910" : role.chip_model;
  return list_chips(chips, [&](std::size_t position) {
    return model + '-' + to_string(static_cast<int>(chips[position].physical_id));
  });
}

Environment framework_variables(const JobRecord& job, const InstanceRecord& instance) {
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
              {"MS_ROLE",
               same_word(role_of(job.spec, instance.replica).name, "Scheduler") ? "MS_SCHED" : "MS_WORKER"},
              {"NPU_POD", instance.chips.empty() ? "false" : "true"}};
    case Framework::tensorflow:
      return {{"CM_CHIEF_IP", generation.address},
              {"CM_CHIEF_PORT", port},
              {"CM_WORKER_SIZE", world},
              {"CM_LOCAL_WORKER", local},
              {"CM_RANK", rank},
              {"CM_CHIEF_DEVICE", "0"},
              {"CM_WORKER_IP", instance.site.address}};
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

Environment container_variables(const JobRecord& job, const InstanceRecord& instance) {
  const Role& role = role_of(job.spec, instance.replica);
  const auto& chips = instance.chips;
  Environment environment = framework_variables(job, instance);
  if (lacks_mindspore_scheduler(job.spec)) {
    for (const char* name : {"MS_ROLE", "MS_SCHED_HOST"}) environment.erase(name);
  }
  environment.insert({
      {"ASCEND_VISIBLE_DEVICES", chip_names(role, chips)},
      // With no container to hide the other chips, this is what keeps the job on its own.
      {"ASCEND_RT_VISIBLE_DEVICES", list_chips(chips,
                                               [&](std::size_t position) {
                                                 return to_string(static_cast<int>(chips[position].logic_id));
                                               })},
      {"MINDX_TASK_ID", job.uuid},
      {"MINDX_SERVER_IP", instance.directive.generation.address},
      {"MINDX_SERVER_DOMAIN", instance.directive.generation.address},
      {"HostNetwork", "true"},
      {"HCCL_LOGIC_SUPERPOD_ID", to_string(logical_super_pod(job.spec, instance.directive.seat))},
      {"REPLICA_TYPE", in_lower_case(role.name)},
      {"NPUWARD_JOB", job.spec.name},
      {"NPUWARD_JOB_ID", job.uuid},
      {"NPUWARD_NODE", instance.node},
      {"NPUWARD_NPUS", to_string(chips.size())},
      {"NPUWARD_REPLICAS", to_string(replica_count(job.spec))},
      {"NPUWARD_GENERATION", to_string(instance.directive.generation.number)},
  });
  const BatchOptions& batch = job.spec.batch;
  for (const Environment* given : {&batch.inputs, &batch.outputs, &batch.identity}) {
    for (const auto& [name, value] : *given) environment[name] = value;
  }
  return environment;
}

int index_in_role(const JobSpec& spec, int replica) {
  for (const Role& role : spec.roles) {
    if (replica < role.replicas) break;
    replica -= role.replicas;
  }
  return replica;
}

std::string field_value(const JobRecord& job, const InstanceRecord& instance, PodField field,
                        const std::string& argument) {
  switch (field) {
    case PodField::uid:
      return instance.id;
    case PodField::index:
      return to_string(index_in_role(job.spec, instance.replica));
    case PodField::hosts:
      return addresses_of_role(job, instance, argument);
    case PodField::address:
      return instance.site.address;
    case PodField::node_name:
      return instance.node;
    case PodField::pod_name:
      return job.spec.name + '-' + to_string(instance.replica);
    case PodField::project:
      return job.spec.project;
    default:
      return chip_names(role_of(job.spec, instance.replica), instance.chips);
  }
}

// An optional secret may give no variable, and a whole one gives several.
Environment resolve(const JobRecord& job, const InstanceRecord& instance, const Variable& variable,
                    const Environment& earlier) {
  if (variable.field) return {{variable.name, field_value(job, instance, *variable.field, variable.value)}};
  if (!variable.secret) return {{variable.name, expand_references(variable.value, earlier)}};
  const std::string wanted = secret_id(*variable.secret);
  const std::string prefix = variable.name.substr(0, variable.name.size() - 1);
  Environment found;
  for (const auto& [id, value] : job.secrets) {
    if (id == wanted) found[variable.name] = value;
    if (variable.secret->key.empty() && id.starts_with(wanted))
      found[prefix + id.substr(wanted.size())] = value;
  }
  return found;
}

// References and secrets can multiply a small file many times, so this stops once `room` is used up.
Program program_for(const JobRecord& job, const InstanceRecord& instance, const Preparation& container,
                    std::ptrdiff_t& room) {
  Program program{.name = container.name,
                  .environment = container_variables(job, instance),
                  .directory = container.directory};
  for (const Variable& variable : container.variables) {
    if (room < 0) return {};
    for (auto& [name, value] : resolve(job, instance, variable, program.environment)) {
      room -= std::ssize(name) + std::ssize(value);
      if (!overrides_variable(job.spec, name)) program.environment[name] = std::move(value);
    }
  }
  for (const std::string& argument : container.command) {
    room -= std::ssize(program.command.emplace_back(expand_references(argument, program.environment)));
    if (room < 0) return {};
  }
  return program;
}

Result<Launch> programs_for(const JobRecord& job, const InstanceRecord& instance, std::ptrdiff_t room) {
  const Role& role = role_of(job.spec, instance.replica);
  Launch launch{.main = program_for(job, instance, {"", role.command, role.variables, role.directory}, room)};
  for (const Preparation& step : role.preparation)
    launch.preparation.push_back(program_for(job, instance, step, room));
  if (room >= 0) return launch;
  return fail(
      fmt::format("with references and secrets filled in, the commands and variables of {} are over {} MiB",
                  role.name, most_program_bytes >> 20U));
}

std::vector<std::string> values_of(const Environment& environment) {
  std::vector<std::string> values;
  for (const auto& [name, value] : environment) values.push_back(value);
  return values;
}

}  // namespace

Result<> check_programs(const JobRecord& job) {
  int replica = 0;
  for (const Role& role : job.spec.roles) {
    if (const auto programs = programs_for(job, {.replica = replica}, most_program_bytes); !programs)
      return fail(programs.error());
    replica += role.replicas;
  }
  return {};
}

InstanceOrder order_for(const JobRecord& job, const InstanceRecord& instance) {
  const Role& role = role_of(job.spec, instance.replica);
  const JobPolicy& policy = job.spec.policy;
  const BatchOptions& batch = job.spec.batch;
  // A real instance's names and addresses are longer than those that were checked.
  Launch programs =
      programs_for(job, instance, 2 * most_program_bytes).value_or(Launch{.main = {.command = {"false"}}});
  Launch launch{.preparation = std::move(programs.preparation),
                .main = std::move(programs.main),
                .ranks = job.spec.ranks,
                .files = member_files(job, instance),
                .inputs = values_of(batch.inputs),
                .outputs = values_of(batch.outputs),
                .log_copies = batch.log_prefix.empty() ? "" : batch.log_prefix + '/' + job.spec.name,
                .torchrun_shim = batch.torchrun_shim,
                .secrets = values_of(job.secrets),
                .fallback_directory = job.spec.submitted_from,
                .run_as = job.run_as,
                .chips = instance.chips,
                .grace_period = policy.grace_period,
                .max_restarts = policy.fault_retry_times,
                .hang_timeout = policy.hang_timeout,
                .log_timeout = policy.log_timeout,
                .stop_signal = policy.stop_signal,
                .image = role.image,
                .mounts = role.mounts,
                .pod_uid = instance.pod_uid};

  return {instance.id,        job.uuid,          instance.revision,
          instance.directive, std::move(launch), job.spec.project + '/' + job.spec.name};
}

}  // namespace npuward::controller
