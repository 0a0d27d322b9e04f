#pragma once

// A subreaper's view of its descendants: orphans become its children, so none can slip away.

#include <sys/types.h>

#include <set>
#include <vector>

#include "recovery/launcher/events.h"

namespace npuward {

// Parents first, leaving out the subtrees of `except`.
std::vector<pid_t> list_descendants(const std::set<pid_t>& except);

bool is_descendant(pid_t pid);

// SIGKILL to each of those listed. True if there were none.
bool kill_descendants(const std::set<pid_t>& except);

// Can block on a process that is stuck in a driver, so keep it off the event loop.
std::vector<launcher::ProcessInfo> inspect_descendants(const std::set<pid_t>& except, int stop_signal);

}  // namespace npuward
