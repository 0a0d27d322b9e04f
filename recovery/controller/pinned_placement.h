#pragma once

// Placement under `npuward run`, where each node has been started by hand for one job, and names its chips.

#include "recovery/controller/placement.h"

namespace npuward::controller {

// Labels that such a node gives itself.
inline const std::string pinned_chips_label = "npuward.io/run-chips";  // Logic ids, with commas between.
inline const std::string pinned_rank_label = "npuward.io/run-rank";    // Absent: it takes any place.

Result<std::vector<Grant>> place_pinned(const Fleet& fleet, const JobRecord& job,
                                        const std::vector<int>& replicas);

// Those of its pinned chips that the node is known to have.
std::vector<AssignedChip> pinned_chips(const Node& node);

}  // namespace npuward::controller
