#include "config/own_variables.h"

#include <algorithm>
#include <array>

#include "config/text.h"

namespace npuward {
namespace {

struct OwnVariable {
  std::string_view name;
  std::optional<Framework> framework;  // Absent: every job has it.
  // Addresses, ports and chips are known only once the job is placed, so no file can have them right.
  bool follows_placement = false;
};

constexpr auto own_variables = std::to_array<OwnVariable>({
    {"MASTER_ADDR", Framework::pytorch, true},
    {"MASTER_PORT", Framework::pytorch, true},
    {"WORLD_SIZE", Framework::pytorch},
    {"LOCAL_WORLD_SIZE", Framework::pytorch},
    {"RANK", Framework::pytorch},
    {"LOCAL_RANK", Framework::pytorch},
    {"MS_SCHED_HOST", Framework::mindspore, true},
    {"MS_SCHED_PORT", Framework::mindspore, true},
    {"MS_WORKER_NUM", Framework::mindspore},
    {"MS_LOCAL_WORKER", Framework::mindspore},
    {"MS_NODE_RANK", Framework::mindspore},
    {"MS_SERVER_NUM", Framework::mindspore},
    {"MS_ROLE", Framework::mindspore},
    {"NPU_POD", Framework::mindspore},
    {"CM_CHIEF_IP", Framework::tensorflow, true},
    {"CM_CHIEF_PORT", Framework::tensorflow, true},
    {"CM_WORKER_IP", Framework::tensorflow, true},
    {"CM_WORKER_SIZE", Framework::tensorflow},
    {"CM_LOCAL_WORKER", Framework::tensorflow},
    {"CM_RANK", Framework::tensorflow},
    {"CM_CHIEF_DEVICE", Framework::tensorflow},
    {"ASCEND_VISIBLE_DEVICES", {}, true},
    {"ASCEND_RT_VISIBLE_DEVICES", {}, true},
    {"MINDX_SERVER_IP", {}, true},
    {"MINDX_SERVER_DOMAIN", {}, true},
    {"MINDX_TASK_ID"},
    {"HostNetwork"},
    {"HCCL_LOGIC_SUPERPOD_ID"},
    {"REPLICA_TYPE"},
    {"NPUWARD_JOB", {}, true},
    {"NPUWARD_JOB_ID", {}, true},
    {"NPUWARD_NODE", {}, true},
    {"NPUWARD_NPUS", {}, true},
    {"NPUWARD_REPLICAS", {}, true},
    {"NPUWARD_GENERATION", {}, true},
});

}  // namespace

bool lacks_mindspore_scheduler(const JobSpec& spec) {
  return spec.framework == Framework::mindspore &&
         std::ranges::none_of(spec.roles, [](const Role& role) { return same_word(role.name, "Scheduler"); });
}

bool overrides_variable(const JobSpec& spec, const std::string& name) {
  const BatchOptions& batch = spec.batch;
  if (batch.inputs.contains(name) || batch.outputs.contains(name) || batch.identity.contains(name))
    return true;
  const auto* own = std::ranges::find(own_variables, name, &OwnVariable::name);
  if (own == own_variables.end() || own->framework.value_or(spec.framework) != spec.framework) return false;
  if (own->framework && lacks_mindspore_scheduler(spec)) return false;
  // The Ascend Operator's come last in a container's list, and win. Other kinds of job count for themselves.
  return own->follows_placement || spec.kind == JobKind::ascend_job;
}

}  // namespace npuward
