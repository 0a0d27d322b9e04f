#include "recovery/controller/pinned_placement.h"

#include <fmt/core.h>

#include <algorithm>

#include "config/text.h"

namespace npuward::controller {

std::vector<AssignedChip> pinned_chips(const Node& node) {
  std::vector<AssignedChip> chips;
  for (const int pinned : parse_integers(node.label(pinned_chips_label))) {
    const auto chip = std::ranges::find(node.health.chips, LogicId{pinned}, &ChipHealth::logic_id);
    if (chip != node.health.chips.end()) chips.push_back(as_assigned(*chip));
  }
  return chips;
}

Result<std::vector<Grant>> place_pinned(const Fleet& fleet, const JobRecord& job,
                                        const std::vector<int>& replicas) {
  std::multimap<std::string, const Node*> free_by_rank;
  for (const auto& [name, node] : fleet.nodes()) {
    const bool is_used = std::ranges::find(job.instances, name, &InstanceRecord::node) != job.instances.end();
    // A job that is down may as well wait on a sick node, and keep its interpreters warm there.
    const bool suits = job.phase == Phase::placing || node.health.state == NodeState::healthy;
    if (node.contact == Contact::heard && !node.report.probe_owed && !is_used && suits)
      free_by_rank.emplace(node.label(pinned_rank_label), &node);
  }
  std::vector<Grant> grants;
  for (const int replica : replicas) {
    auto found = free_by_rank.find(std::to_string(replica));
    if (found == free_by_rank.end()) found = free_by_rank.find("");
    if (found == free_by_rank.end())
      return fail(fmt::format("`npuward run` to be started on a node of rank {}", replica));
    const Node& node = *free_by_rank.extract(found).mapped();
    grants.push_back({node.record.name, pinned_chips(node)});
  }
  return grants;
}

}  // namespace npuward::controller
