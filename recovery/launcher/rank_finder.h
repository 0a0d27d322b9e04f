#pragma once

// Tells the training processes from the shells, pipes, launchers and data loaders around them.

#include <functional>

#include "recovery/launcher/events.h"

namespace npuward::launcher {

struct Finding {
  const ProcessInfo* process = nullptr;
  bool is_inner_launcher = false;  // torchrun and its like: watched, but no rank.
  bool is_certain = false;         // Not merely the likeliest candidate.
  int inner_launcher = 0;          // The pid of the one above it, if any.
  std::optional<int> rank;
};

// `command` is the replica's own command, whose variables tell nothing about ranks.
std::vector<Finding> find_ranks(const std::vector<ProcessInfo>& processes, const Environment& command);

// The processes that `is_root` picks, with all that is below them.
std::vector<ProcessInfo> subtrees(const std::vector<ProcessInfo>& processes,
                                  const std::function<bool(const ProcessInfo&)>& is_root);

}  // namespace npuward::launcher
