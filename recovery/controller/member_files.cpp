#include "recovery/controller/member_files.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

namespace npuward::controller {
namespace {

using Json = nlohmann::ordered_json;
using Members = std::map<int, const InstanceRecord*>;

// With the instance in its replica's place, even if it is only a backup.
Members members_seen_by(const JobRecord& job, const InstanceRecord& instance) {
  Members members;
  for (const InstanceRecord& other : job.instances) {
    if (other.duty == Duty::member) members[other.replica] = &other;
  }
  members[instance.replica] = &instance;
  return members;
}

bool spans_super_pods(const Topology& topology) {
  return topology.layout.ends_with("-sp") || topology.layout.ends_with("super-pod") ||
         (topology.layout.empty() && topology.sp_block > 0);
}

// HCCL takes these fields as optional, so one that we do not know is left out.
void add_if_known(Json& device, const char* key, const std::vector<std::string>& values,
                  std::size_t position) {
  if (position < values.size() && !values[position].empty()) device[key] = values[position];
}

std::string rank_table(const JobSpec& spec, const Members& members) {
  const bool with_super_pods = spans_super_pods(spec.topology);
  Json servers = Json::array();
  std::map<int, Json> servers_by_super_pod;
  int rank = 0;
  for (const auto& [replica, member] : members) {
    if (member->chips.empty()) continue;
    const Site& site = member->site;
    servers_by_super_pod[logical_super_pod(spec, {.chips_before = rank})].push_back(
        {{"server_id", site.address}});
    Json devices = Json::array();
    for (std::size_t position = 0; position < member->chips.size(); ++position) {
      Json device{{"device_id", std::to_string(static_cast<int>(member->chips[position].physical_id))}};
      add_if_known(device, "device_ip", site.device_ips, position);
      device["rank_id"] = std::to_string(rank++);
      if (with_super_pods) add_if_known(device, "super_device_id", site.super_device_ids, position);
      devices.push_back(std::move(device));
    }
    servers.push_back({{"server_id", site.address},
                       {"host_ip", site.address},
                       {"container_ip", site.address},
                       {"device", std::move(devices)}});
  }
  Json table{{"status", "completed"},
             {"version", with_super_pods ? "1.2" : "1.0"},
             {"server_count", std::to_string(servers.size())},
             {"server_list", std::move(servers)}};
  for (auto& [id, list] : servers_by_super_pod) {
    if (with_super_pods)
      table["super_pod_list"].push_back(
          {{"super_pod_id", std::to_string(id)}, {"server_list", std::move(list)}});
  }
  return table.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
}

// In a job with NPUs, a replica without any only starts or coordinates the ranks.
std::string hostfile(const JobSpec& spec, const Members& members) {
  const bool has_npus = npu_count(spec) > 0;
  std::string lines;
  for (const auto& [replica, member] : members) {
    const std::size_t slots = has_npus ? member->chips.size() : 1;
    if (slots > 0) lines += fmt::format("{} slots={}\n", member->site.address, slots);
  }
  return lines;
}

}  // namespace

int logical_super_pod(const JobSpec& spec, const Seat& seat) {
  return spec.topology.sp_block > 0 ? seat.chips_before / spec.topology.sp_block : 0;
}

std::string addresses_of_role(const JobRecord& job, const InstanceRecord& instance, std::string_view role) {
  std::string list;
  if (replica_count(job.spec) > most_replicas_with_host_lists) return list;
  for (const auto& [replica, member] : members_seen_by(job, instance)) {
    if (role_of(job.spec, replica).name == role) list += (list.empty() ? "" : ",") + member->site.address;
  }
  return list;
}

std::vector<MemberFile> member_files(const JobRecord& job, const InstanceRecord& instance) {
  const Goal goal = instance.directive.goal;
  const bool has_hostfile = replica_count(job.spec) <= most_replicas_with_host_lists;
  if (job.spec.ranks || goal == Goal::idle || goal > Goal::train ||
      (!has_hostfile && !job.spec.batch.rank_table))
    return {};
  const Members members = members_seen_by(job, instance);
  std::vector<MemberFile> files;
  if (job.spec.batch.rank_table)
    files.push_back({"RANK_TABLE_FILE", "hccl.json", rank_table(job.spec, members)});
  if (has_hostfile) files.push_back({"NPUWARD_HOSTFILE", "hostfile", hostfile(job.spec, members)});
  return files;
}

}  // namespace npuward::controller
