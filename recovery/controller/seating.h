#pragma once

// Matching replicas to the nodes that could take them, so that the job as a whole keeps its topology rules.

#include <span>

#include "recovery/controller/bounds.h"

namespace npuward::controller {

// A node that some of the replicas fit.
struct Opening {
  const Node* node = nullptr;
  unsigned kinds = 0;           // A bit for each kind of replica that fits.
  int tier = 0;                 // A tier is used only if the job does not fit in the lower ones.
  bool failed_the_job = false;  // In its latest incident.
  int waste = 0;
  int free_chips = 0;
  bool is_taken = false;
};

struct Wish {
  int replica = 0;
  int kind = 0;  // Replicas of one kind fit the same nodes.
  bool has_npus = false;
  int block = 0;
  Opening* opening = nullptr;
};

// Gives every wish an opening, and reorders both. The error says which rule could not be kept.
Result<> seat(std::span<Wish> wishes, std::span<Opening> openings, const Bounds& bounds,
              const Topology& topology, const std::function<CrossedLeaves()>& crossed_leaves);

}  // namespace npuward::controller
