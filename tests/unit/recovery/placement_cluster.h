#pragma once

#include <algorithm>
#include <numeric>

#include "recovery/controller/placement.h"

namespace npuward::controller {

constexpr const char* super_pod_label = "npuward.io/super-pod";
constexpr const char* leaf_label = "npuward.io/tor";

inline JobRecord job_of(int replicas, int npus, Topology topology = {}, const std::string& name = "job") {
  return {.uuid = name,
          .spec = {.name = name,
                   .roles = {{.name = "Worker", .replicas = replicas, .npus = npus, .command = {"train"}}},
                   .topology = std::move(topology)}};
}

// A fleet that grants are booked on. Its nodes are named 1, 2, 3...
struct PlacementCluster {
  Fleet fleet{10s, {}, false};

  // Logic ids run against physical ones, so that a mix-up shows.
  void add(int nodes, int chips, const Labels& labels = {}) {
    for (int count = 0; count < nodes; ++count) {
      NodeReport report{.stamp = {1, 1}, .health = {.state = NodeState::healthy}, .labels = labels};
      for (int id = 0; id < chips; ++id) {
        report.health.chips.push_back({.card = CardId{id},
                                       .logic_id = LogicId{(id + 1) % chips},
                                       .physical_id = PhysicalId{id},
                                       .health = "OK"});
      }
      fleet.accept({}, fleet.enlist({}, std::to_string(fleet.nodes().size() + 1)), report);
    }
  }
  Node& node(int number) { return *fleet.find(std::to_string(number)); }
  void impair(int number, int physical_id, FaultLevel level) {
    NodeHealth& health = node(number).health;
    add_fault(health, health.chips.at(physical_id).logic_id, {.code = "1", .level = level});
  }
  void occupy(int number, const std::vector<int>& physical_ids) {
    Claim& claim = node(number).claims["tenant"];
    claim.job = "tenant of " + std::to_string(number);
    for (const int id : physical_ids) claim.chips.push_back(as_assigned(node(number).health.chips.at(id)));
  }

  Result<std::vector<Grant>> acquire(JobRecord& job, const std::vector<int>& replicas,
                                     Duty duty = Duty::member) {
    auto grants = place(fleet, job, replicas, duty);
    for (std::size_t position = 0; grants && position < replicas.size(); ++position) {
      const Grant& grant = grants->at(position);
      const std::string id = job.uuid + '-' + std::to_string(++job.instances_made);
      job.instances.push_back({id, grant.node, grant.chips, replicas[position], duty});
      fleet.find(grant.node)->claims[id] = {job.uuid, grant.chips, job.spec.topology.tor_affinity};
    }
    return grants;
  }
  Result<std::vector<Grant>> start(JobRecord& job) {
    std::vector<int> all(replica_count(job.spec));
    std::iota(all.begin(), all.end(), 0);
    return acquire(job, all);
  }
  // Its node is lost to every job.
  void lose(JobRecord& job, int replica) {
    const auto instance = std::ranges::find(job.instances, replica, &InstanceRecord::replica);
    Node& lost = *fleet.find(instance->node);
    PodView pod{.index = replica, .node = instance->node};
    for (const AssignedChip& chip : instance->chips) pod.chips.push_back(chip.logic_id);
    std::erase_if(job.pods, [&](const PodView& other) { return other.index == replica; });
    job.pods.insert(std::ranges::lower_bound(job.pods, replica, {}, &PodView::index), pod);
    lost.claims.erase(instance->id);
    fleet.lose_contact(lost, "lost");
    job.instances.erase(instance);
  }
};

}  // namespace npuward::controller
