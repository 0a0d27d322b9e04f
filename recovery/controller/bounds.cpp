#include "recovery/controller/bounds.h"

#include <algorithm>
#include <unordered_map>

#include "config/layouts.h"

namespace npuward::controller {
namespace {

// Under large-model-schema, a job with fewer replicas stays under one leaf switch.
constexpr int fewest_replicas_across_leaves = 4;

bool any_node_has(const Fleet& fleet, std::string_view (*label_of)(const Node&)) {
  return std::ranges::any_of(fleet.nodes(),
                             [&](const auto& entry) { return !label_of(entry.second).empty(); });
}

int block_npus_of(const JobSpec& spec) {
  const Layout* layout = find_layout(spec.topology.layout);
  const int by_default = layout != nullptr && layout->in_super_pod ? npu_count(spec) : 0;
  const int npus = spec.topology.sp_block > 0 ? spec.topology.sp_block : by_default;
  // A block of one replica is together wherever it goes.
  return std::ranges::all_of(spec.roles, [&](const Role& role) { return role.npus < npus; }) ? npus : 0;
}

}  // namespace

std::string_view architecture_of(const Node& node) {
  static const std::string key = "host-arch";
  return node.label(key);
}

std::string_view super_pod_of(const Node& node) {
  static const std::string key = "npuward.io/super-pod";
  return node.label(key);
}

std::string_view leaf_of(const Node& node) {
  static const std::string key = "npuward.io/tor";
  return node.label(key);
}

CrossedLeaves find_crossed_leaves(const Fleet& fleet, const JobRecord& job) {
  struct Spread {
    Names leaves;
    bool is_large_model = false;
  };
  std::unordered_map<std::string_view, Spread> spreads;
  for (const auto& [name, node] : fleet.nodes()) {
    for (const auto& [instance, claim] : node.claims) {
      if (claim.job == job.uuid || claim.chips.empty()) continue;
      Spread& spread = spreads[claim.job];
      spread.leaves.insert(leaf_of(node));
      spread.is_large_model = claim.tor_affinity == TorAffinity::large_model;
    }
  }
  CrossedLeaves crossed;
  for (const auto& [uuid, spread] : spreads) {
    if (spread.leaves.size() == 1) continue;
    crossed.by_any_job.insert(spread.leaves.begin(), spread.leaves.end());
    if (spread.is_large_model) crossed.by_large_model.insert(spread.leaves.begin(), spread.leaves.end());
  }
  return crossed;
}

Bounds::Bounds(const Fleet& fleet, const JobRecord& job, const std::vector<int>& replicas) : spec_(job.spec) {
  if (const int npus = block_npus_of(spec_); npus > 0 && any_node_has(fleet, super_pod_of)) block_npus = npus;
  if (spec_.topology.tor_affinity != TorAffinity::off && any_node_has(fleet, leaf_of))
    tor_affinity = spec_.topology.tor_affinity;
  may_cross_leaves =
      tor_affinity != TorAffinity::large_model || replicas_with_npus(spec_) >= fewest_replicas_across_leaves;

  for (const InstanceRecord& instance : job.instances) {
    const Node& node = fleet.nodes().at(instance.node);
    architecture_ = architecture_of(node);
    if (block_npus == 0 && tor_affinity == TorAffinity::off) break;
    if (instance.chips.empty()) continue;
    if (tor_affinity != TorAffinity::off) leaves.insert(leaf_of(node));
    if (block_npus > 0 && instance.duty != Duty::standby)
      super_pod_of_block.try_emplace(block_of(instance.replica), super_pod_of(node));
  }
  if (!leaves.empty()) recall_former_leaves(fleet, job, replicas);
  for (const int replica : replicas) {
    if (role_of(spec_, replica).npus == 0) continue;
    const auto settled = super_pod_of_block.find(block_of(replica));
    if (settled == super_pod_of_block.end()) {
      only_super_pods_.clear();
      break;
    }
    only_super_pods_.insert(settled->second);
  }
}

void Bounds::recall_former_leaves(const Fleet& fleet, const JobRecord& job,
                                  const std::vector<int>& replicas) {
  for (const int replica : replicas) {
    const auto pod = std::ranges::lower_bound(job.pods, replica, {}, &PodView::index);
    if (pod == job.pods.end() || pod->index != replica || pod->chips.empty()) continue;
    if (const auto node = fleet.nodes().find(pod->node); node != fleet.nodes().end())
      former_leaves.insert(leaf_of(node->second));
  }
  // A replica that was alone under its leaf may go back there, unless another job has taken the uplinks
  // since.
  if (!may_cross_leaves || std::ranges::includes(leaves, former_leaves)) return;
  const Names crossed = find_crossed_leaves(fleet, job).by_any_job;
  if (leaves.size() == 1 && crossed.contains(*leaves.begin())) return;
  for (const std::string_view leaf : former_leaves) {
    if (!leaf.empty() && !crossed.contains(leaf)) leaves.insert(leaf);
  }
}

int Bounds::block_of(int replica) const {
  if (block_npus == 0) return 0;
  int npus_before = 0;
  for (const Role& role : spec_.roles) {
    npus_before += std::clamp(replica, 0, role.replicas) * role.npus;
    replica -= role.replicas;
  }
  return npus_before / block_npus;
}

std::string_view Bounds::objection(const Node& node, bool has_npus) const {
  if (architecture_ && architecture_of(node) != *architecture_)
    return "of another architecture than the job's";
  if (!has_npus) return "";
  if (!only_super_pods_.empty()) {
    if (!only_super_pods_.contains(super_pod_of(node))) return "outside the replica's SuperPoD";
  } else if (block_npus > 0 && super_pod_of(node).empty()) {
    return "with no npuward.io/super-pod label";
  }
  if (tor_affinity != TorAffinity::large_model) return "";
  if (!leaves.empty()) return leaves.contains(leaf_of(node)) ? "" : "not under the job's leaf switches";
  return leaf_of(node).empty() ? "with no npuward.io/tor label" : "";
}

}  // namespace npuward::controller
