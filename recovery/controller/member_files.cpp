#include "recovery/controller/member_files.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

namespace npuward::controller {
namespace {

using Json = nlohmann::ordered_json;
using Members = std::map<int, const InstanceRecord*>;

// Every order carries the files, so their cost grows with the square of the job's size.
constexpr int most_replicas_with_hostfile = 256;

bool spans_super_pods(const Topology& topology) {
  return topology.layout.ends_with("-sp") || topology.layout.ends_with("super-pod") ||
         (topology.layout.empty() && topology.sp_block > 0);
}

std::string at_or_empty(const std::vector<std::string>& values, std::size_t position) {
  return position < values.size() ? values[position] : "";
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
      Json device{{"device_id", std::to_string(static_cast<int>(member->chips[position].physical_id))},
                  {"device_ip", at_or_empty(site.device_ips, position)},
                  {"rank_id", std::to_string(rank++)}};
      if (with_super_pods) device["super_device_id"] = at_or_empty(site.super_device_ids, position);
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

std::string hostfile(const Members& members) {
  std::string lines;
  for (const auto& [replica, member] : members)
    lines +=
        fmt::format("{} slots={}\n", member->site.address, std::max<std::size_t>(member->chips.size(), 1));
  return lines;
}

}  // namespace

int logical_super_pod(const JobSpec& spec, const Seat& seat) {
  return spec.topology.sp_block > 0 ? seat.chips_before / spec.topology.sp_block : 0;
}

std::vector<MemberFile> member_files(const JobRecord& job, const InstanceRecord& instance) {
  const Goal goal = instance.directive.goal;
  const bool has_hostfile = replica_count(job.spec) <= most_replicas_with_hostfile;
  if (job.spec.ranks || goal == Goal::idle || goal > Goal::train ||
      (!has_hostfile && !job.spec.batch.rank_table))
    return {};
  Members members;
  for (const InstanceRecord& other : job.instances) {
    if (other.duty == Duty::member) members[other.replica] = &other;
  }
  members[instance.replica] = &instance;
  std::vector<MemberFile> files;
  if (job.spec.batch.rank_table)
    files.push_back({"RANK_TABLE_FILE", "hccl.json", rank_table(job.spec, members)});
  if (has_hostfile) files.push_back({"NPUWARD_HOSTFILE", "hostfile", hostfile(members)});
  return files;
}

}  // namespace npuward::controller
