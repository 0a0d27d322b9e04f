#pragma once

// Placement on bare metal: the adapter behind Job::acquire. docs/placement.md has the rules.

#include "recovery/controller/fleet.h"

namespace npuward::controller {

inline AssignedChip as_assigned(const ChipHealth& chip) {
  return {chip.address(), chip.logic_id, chip.physical_id};
}

struct Grant {
  std::string node;
  std::vector<AssignedChip> chips;
};

// A node and chips for each of `replicas`, all or none, each on a node where the job has no like replica.
// With the job's instances, they keep its topology rules. The error says what the job waits for.
Result<std::vector<Grant>> place(const Fleet& fleet, const JobRecord& job, const std::vector<int>& replicas,
                                 Duty duty = Duty::member);

// Whether the whole job would fit if no other were running.
bool could_ever_fit(const Fleet& fleet, const JobRecord& job);

// Whether a standby, placed with one replica in mind, keeps the rules of another.
bool may_serve(const Fleet& fleet, const JobRecord& job, const InstanceRecord& spare, int replica);

// Whether the job stays away from SubHealthy hardware.
bool avoids_sub_health(const JobPolicy& policy);

// Whether any new job may come to the node.
bool takes_jobs(const Node& node);

}  // namespace npuward::controller
