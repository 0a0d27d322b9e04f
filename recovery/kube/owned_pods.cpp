#include "recovery/kube/owned_pods.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "config/job_file.h"
#include "config/text.h"
#include "recovery/kube/guest_policy.h"
#include "recovery/kube/pod_chips.h"

namespace npuward::kube {
namespace {

using controller::JobRecord;
using controller::PodPhase;
using controller::PodRequest;
using Json = nlohmann::json;

constexpr const char* programs_folder = "/.npuward/programs";
constexpr const char* socket_folder = "/.npuward/agent";
constexpr const char* logs_folder = "/.npuward/logs";
constexpr const char* rank_table_folder = "/user/serverid/devindex/config";
constexpr int nobody = 65534;
// With these, MindCluster's Volcano plugin would restart the job too.
constexpr std::array restart_labels{"fault-scheduling",       "subHealthyStrategy", "pod-rescheduling",
                                    "process-recover-enable", "recover-strategy",   "fault-retry-times"};

const Json& template_of(const Json& job, const Role& role) {
  for (const auto& [name, replicas] : job.at("spec").at("replicaSpecs").items()) {
    if (same_word(name, role.name)) return replicas.at("template");
  }
  throw std::invalid_argument("the AscendJob no longer has the role " + role.name);
}

// The job's labels and annotations, under those of `own`.
Json inherited_metadata(const Json& job, const Json& own) {
  const Json& parent = job.at("metadata");
  Json metadata{{"ownerReferences", Json::array({{{"apiVersion", "mindxdl.gitee.com/v1"},
                                                  {"kind", "AscendJob"},
                                                  {"name", parent.at("name")},
                                                  {"uid", parent.at("uid")},
                                                  {"controller", true}}})}};
  for (const char* kind : {"labels", "annotations"}) {
    Json& merged = metadata[kind] = Json::object();
    for (const Json* source : {&parent, &own}) {
      if (source->contains(kind))
        merged.merge_patch(source->at(kind).is_object() ? source->at(kind) : Json::object());
    }
    merged.erase("kubectl.kubernetes.io/last-applied-configuration");
    for (const char* label : restart_labels) merged.erase(label);
  }
  metadata["labels"]["job-name"] = parent.at("name");
  metadata["labels"][job_uid_label] = parent.at("uid");
  return metadata;
}

std::string scheduler_of(const Json& job, const Role& role, const OwnedJobSettings& settings) {
  const std::string named =
      template_of(job, role).at("spec").value("schedulerName", job.at("spec").value("schedulerName", ""));
  // Nearly every job file names Volcano, and its pods would wait for ever.
  return named == "volcano" && !settings.volcano ? "" : named;
}

std::string group_name(const JobRecord& record) { return record.spec.name + '-' + record.uuid; }

Json& main_container(Json& spec) {
  Json& containers = spec.at("containers");
  const auto named =
      std::ranges::find_if(containers, [](const Json& each) { return each.value("name", "") == "ascend"; });
  return named == containers.end() ? containers.at(0) : *named;
}

// An init container copies npuward from our image, so the user's needs no change.
void make_launcher_the_entry_point(Json& spec, const std::string& instance,
                                   const OwnedJobSettings& settings) {
  const Json programs{{"name", "npuward-programs"}, {"mountPath", programs_folder}};
  spec["volumes"].push_back({{"name", "npuward-programs"}, {"emptyDir", Json::object()}});
  spec["volumes"].push_back({{"name", "npuward-agent"},
                             {"hostPath", {{"path", settings.socket_directory}, {"type", "Directory"}}}});
  spec["volumes"].push_back({{"name", "npuward-logs"}, {"emptyDir", Json::object()}});
  const Json modest{{"cpu", "1"}, {"memory", "128Mi"}};
  spec["initContainers"].push_back(
      {{"name", "npuward"},
       {"image", settings.image},
       {"imagePullPolicy", "IfNotPresent"},
       {"command", {settings.program, "copy-programs", programs_folder}},
       {"volumeMounts", Json::array({programs})},
       {"resources", {{"limits", modest}, {"requests", {{"cpu", "10m"}, {"memory", "32Mi"}}}}},
       {"securityContext",
        {{"runAsUser", nobody},
         {"allowPrivilegeEscalation", false},
         {"capabilities", {{"drop", Json::array({"ALL"})}}}}}});

  Json& container = main_container(spec);
  container["volumeMounts"].push_back(programs);
  container["volumeMounts"].push_back({{"name", "npuward-logs"}, {"mountPath", logs_folder}});
  container["volumeMounts"].push_back(
      {{"name", "npuward-agent"}, {"mountPath", socket_folder}, {"readOnly", true}});
  container["env"].push_back(
      {{"name", "NPUWARD_POD_IP"}, {"valueFrom", {{"fieldRef", {{"fieldPath", "status.podIP"}}}}}});
  container["command"] = {fmt::format("{}/bin/npuward-launcher", programs_folder),
                          instance,
                          fmt::format("{}/agent.sock", socket_folder),
                          "$(NPUWARD_POD_IP)",
                          logs_folder,
                          "--pod"};
  container.erase("args");
}

// Start scripts look for hccl.json here, and the launcher writes it beside the logs.
void mount_rank_table(Json& spec) {
  auto& mounts = main_container(spec)["volumeMounts"].get_ref<Json::array_t&>();
  std::erase_if(
      mounts, [](const Json& mount) { return mount.value("mountPath", "").starts_with(rank_table_folder); });
  mounts.push_back({{"name", "npuward-logs"}, {"mountPath", rank_table_folder}, {"readOnly", true}});
}

}  // namespace

Result<JobSpec> read_owned_job(std::string_view json, const Metadata& metadata) {
  auto file = parse_job_file(json, "the AscendJob");
  if (!file) return fail(file.error());
  JobSpec& spec = file->spec;
  spec.project = metadata.namespace_;
  spec.submitted_from.clear();
  for (Role& role : spec.roles) {
    if (role.command.empty())
      return fail(fmt::format(
          "the container of {} needs a command, since the launcher takes the place of the image's",
          role.name));
    // Plain ones stay, for the references to them in the command.
    std::erase_if(role.variables, [](const Variable& variable) {
      return variable.secret || variable.field || variable.value.find("$(") != std::string::npos;
    });
    role.preparation.clear();
    role.directory.clear();
  }
  return check_job(spec).map([&] { return std::move(spec); });
}

Call create_pod(std::string_view job_json, const JobRecord& record, const PodRequest& request,
                const OwnedJobSettings& settings) {
  const Json job = Json::parse(job_json);
  const Role& role = role_of(record.spec, request.replica);
  const Json& pattern = template_of(job, role);
  Json metadata = inherited_metadata(job, pattern.value("metadata", Json::object()));
  // Apart from a backup for the same replica, and from the pods of an earlier job of this name.
  metadata["name"] = fmt::format("{}-{}-{}-{}{}", record.spec.name, in_lower_case(role.name), request.replica,
                                 record.uuid.substr(0, 4), request.instance.substr(record.uuid.size()));
  metadata["labels"][instance_label] = request.instance;
  metadata["labels"]["replica-type"] = in_lower_case(role.name);
  metadata["labels"]["npuward.io/replica"] = std::to_string(request.replica);
  metadata["annotations"]["hccl/rankIndex"] = std::to_string(request.replica);

  Json spec = pattern.at("spec");
  spec["restartPolicy"] = "Never";
  spec["schedulerName"] = scheduler_of(job, role, settings);
  if (spec["schedulerName"] == "volcano")
    metadata["annotations"]["scheduling.k8s.io/group-name"] = group_name(record);
  make_launcher_the_entry_point(spec, request.instance, settings);
  if (record.spec.batch.rank_table) mount_rank_table(spec);
  const Json pod{{"apiVersion", "v1"}, {"kind", "Pod"}, {"metadata", metadata}, {"spec", spec}};
  return {Verb::create, fmt::format("/api/v1/namespaces/{}/pods", record.spec.project), pod.dump()};
}

std::optional<Call> create_pod_group(std::string_view job_json, const JobRecord& record,
                                     const OwnedJobSettings& settings) {
  const Json job = Json::parse(job_json);
  if (scheduler_of(job, record.spec.roles.front(), settings) != "volcano") return std::nullopt;
  Json metadata = inherited_metadata(job, Json::object());
  metadata["name"] = group_name(record);
  Json spec{{"minMember", replica_count(record.spec)}, {"queue", record.spec.batch.queue}};
  const Json::json_pointer priority("/spec/runPolicy/schedulingPolicy/priorityClass");
  if (job.contains(priority)) spec["priorityClassName"] = job.at(priority);
  const Json group{{"apiVersion", "scheduling.volcano.sh/v1beta1"},
                   {"kind", "PodGroup"},
                   {"metadata", metadata},
                   {"spec", spec}};
  return Call{Verb::create,
              fmt::format("/apis/scheduling.volcano.sh/v1beta1/namespaces/{}/podgroups", record.spec.project),
              group.dump()};
}

controller::PodPlace place_of(const Pod& pod) {
  controller::PodPlace place{.uid = pod.metadata.uid,
                             .node = pod.spec.node_name,
                             .address = pod.status.pod_i_p,
                             .chips = annotated_chips(pod)};
  const auto& conditions = pod.status.conditions;
  const auto scheduled = std::ranges::find(conditions, "PodScheduled", &Condition::type);
  for (const auto* statuses : {&pod.status.container_statuses, &pod.status.init_container_statuses}) {
    for (const ContainerStatus& container : *statuses) {
      const auto& [waiting, terminated] = container.state;
      if (waiting && !waiting->message.empty()) place.detail = waiting->message;
      if (terminated && terminated->exit_code != 0)
        place.detail =
            fmt::format("its container {} ended with exit status {}", container.name, terminated->exit_code);
    }
  }
  if (pod.has_ended()) {
    place.phase = PodPhase::failed;
    if (place.detail.empty())
      place.detail = pod.status.message.empty() ? "it ended before its job began" : pod.status.message;
  } else if (scheduled != conditions.end() && scheduled->status == "False") {
    place.phase = PodPhase::unschedulable;
    place.detail = scheduled->message;
  } else if (pod.status.phase == "Running" && !place.address.empty() &&
             pod.metadata.deletion_timestamp.empty()) {
    place.phase = PodPhase::running;
  }
  return place;
}

std::vector<Call> delete_spent_pods(const JobRecord& record, const std::vector<const Pod*>& pods) {
  std::set<std::string_view> wanted;
  for (const auto& instance : record.instances) wanted.insert(instance.id);
  for (const PodRequest& request : record.pod_requests) wanted.insert(request.instance);
  std::set<std::string_view> last;
  for (const PodView& member : record.pods) last.insert(member.instance);
  std::vector<Call> calls;
  for (const Pod* pod : pods) {
    const Metadata& metadata = pod->metadata;
    const auto instance = metadata.labels.find(instance_label);
    if (instance == metadata.labels.end() || wanted.contains(instance->second) ||
        !metadata.deletion_timestamp.empty())
      continue;
    // A sidecar would keep the pod, and so its chips, after the launcher has gone.
    if (record.ended && last.contains(instance->second) &&
        (pod->has_ended() || pod->spec.containers.size() == 1))
      continue;
    calls.push_back({Verb::remove,
                     fmt::format("/api/v1/namespaces/{}/pods/{}", metadata.namespace_, metadata.name),
                     Json{{"preconditions", {{"uid", metadata.uid}}}}.dump()});
  }
  return calls;
}

}  // namespace npuward::kube
