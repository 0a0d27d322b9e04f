#include "recovery/controller/placement.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

namespace npuward::controller {
namespace {

struct Candidate {
  const Node* node = nullptr;
  std::vector<AssignedChip> free;  // The soundest first.
};

bool is_degraded(const std::vector<Fault>& faults) {
  return std::ranges::find(faults, FaultLevel::sub_health, &Fault::level) != faults.end();
}

std::vector<AssignedChip> free_chips(const Node& node, bool needs_network) {
  const std::set<ChipAddress> taken = node.taken_chips();
  std::vector<AssignedChip> free;
  for (const bool degraded : {false, true}) {
    for (const ChipHealth& chip : node.health.chips) {
      if (!is_usable(chip) || taken.contains(chip.address()) || (needs_network && chip.network_unhealthy))
        continue;
      if (is_degraded(chip.faults) == degraded) free.push_back(as_assigned(chip));
    }
  }
  return free;
}

// Empty if the node is open to some job.
std::string_view objection(const Node& node) {
  if (node.record.hold) return "held by an operator";
  if (node.contact != Contact::heard || node.health.state == NodeState::unknown) return "Unknown";
  return std::ranges::any_of(node.health.faults, withholds_chip, &Fault::level) ? "Unhealthy" : "";
}

std::string_view objection(const Node& node, const JobRecord& job, const std::set<std::string>& own_nodes) {
  if (own_nodes.contains(node.record.name)) return "already in the job";
  if (!takes_jobs(node)) return objection(node);
  const bool any_degraded = is_degraded(node.health.faults) ||
                            std::ranges::any_of(node.health.chips, is_degraded, &ChipHealth::faults);
  return any_degraded && avoids_sub_health(job.spec.policy) ? "SubHealthy" : "";
}

}  // namespace

bool could_ever_fit(const Fleet& fleet, const JobRecord& job) {
  const int need = std::ranges::max(job.spec.roles, {}, &Role::npus).npus;
  return std::ranges::count_if(fleet.nodes(), [&](const auto& entry) {
           return objection(entry.second, job, {}).empty() &&
                  std::ranges::count_if(entry.second.health.chips, is_usable) >= need;
         }) >= replica_count(job.spec);
}

bool takes_jobs(const Node& node) { return objection(node).empty(); }

bool avoids_sub_health(const JobPolicy& policy) {
  return policy.sub_healthy_strategy != SubHealthyStrategy::ignore;
}

Result<std::vector<Grant>> place(const Fleet& fleet, const JobRecord& job, const std::vector<int>& replicas) {
  std::set<std::string> own_nodes;
  for (const InstanceRecord& instance : job.instances) own_nodes.insert(instance.node);
  std::map<std::string_view, int> objections;
  std::vector<Candidate> candidates;
  for (const auto& [name, node] : fleet.nodes()) {
    if (const auto why = objection(node, job, own_nodes); !why.empty()) {
      ++objections[why];
    } else {
      candidates.push_back({&node, free_chips(node, replica_count(job.spec) > 1)});
    }
  }
  // Healthy nodes first, and among them the tightest fit, which leaves whole nodes for large jobs.
  std::ranges::stable_sort(candidates, {},
                           [](const Candidate& c) { return std::pair(c.node->health.state, c.free.size()); });

  const auto need = [&](std::size_t position) {
    return static_cast<std::size_t>(role_of(job.spec, replicas[position]).npus);
  };
  std::vector<std::size_t> largest_first(replicas.size());
  std::iota(largest_first.begin(), largest_first.end(), 0);
  std::ranges::stable_sort(largest_first, std::greater(), need);

  std::vector<Grant> grants(replicas.size());
  std::map<std::size_t, std::size_t> searched;  // For each need, the candidates already passed over.
  std::size_t placed = 0;
  for (const std::size_t position : largest_first) {
    std::size_t& next = searched[need(position)];
    while (next < candidates.size() &&
           (candidates[next].node == nullptr || candidates[next].free.size() < need(position)))
      ++next;
    if (next == candidates.size()) {
      if (candidates.size() > placed)
        objections["with too few free healthy NPUs"] = static_cast<int>(candidates.size() - placed);
      std::string why = fmt::format("{} node(s) with {} free NPU(s): {} of {} fit", replicas.size(),
                                    need(position), placed, fleet.nodes().size());
      for (const auto& [reason, count] : objections) why += fmt::format(", {} {}", count, reason);
      return fail(why);
    }
    Candidate& chosen = candidates[next];
    chosen.free.resize(need(position));
    std::ranges::sort(chosen.free, {}, &AssignedChip::logic_id);
    grants[position] = {std::exchange(chosen.node, nullptr)->record.name, std::move(chosen.free)};
    ++placed;
  }
  return grants;
}

}  // namespace npuward::controller
