#pragma once

// Where a job's topology rules, and the instances that it already has, let further replicas go.

#include "recovery/controller/fleet.h"
#include "recovery/controller/records.h"

namespace npuward::controller {

// Each is empty for a node without the label.
std::string_view architecture_of(const Node& node);
std::string_view super_pod_of(const Node& node);
std::string_view leaf_of(const Node& node);

using Names = std::set<std::string_view>;

// Leaf switches under which another job has NPUs, while it also has some elsewhere.
struct CrossedLeaves {
  Names by_any_job;
  Names by_large_model;
};
CrossedLeaves find_crossed_leaves(const Fleet& fleet, const JobRecord& job);

// It refers to the fleet and the job, and lasts for one decision.
class Bounds {
 public:
  Bounds(const Fleet& fleet, const JobRecord& job, const std::vector<int>& replicas);

  // A rule is off where no node has its label.
  int block_npus = 0;  // 0: SuperPoDs do not matter.
  TorAffinity tor_affinity = TorAffinity::off;
  bool may_cross_leaves = true;

  std::map<int, std::string_view> super_pod_of_block;  // For the blocks that have a node.
  Names leaves;                                        // The job's.
  Names former_leaves;                                 // Where the replicas to be placed last ran.

  // The logical SuperPoD of a replica with NPUs.
  [[nodiscard]] int block_of(int replica) const;
  // Empty if the node is within bounds. Replicas without NPUs share only the architecture.
  [[nodiscard]] std::string_view objection(const Node& node, bool has_npus) const;

 private:
  void recall_former_leaves(const Fleet& fleet, const JobRecord& job, const std::vector<int>& replicas);

  const JobSpec& spec_;
  std::optional<std::string_view> architecture_;
  Names only_super_pods_;  // Empty if some block may go to any.
};

}  // namespace npuward::controller
