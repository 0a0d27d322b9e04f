#pragma once

#include "config/settings.h"
#include "daemon/io/event_loop.h"

namespace npuward {

// Removes the logs of replicas that have ended, beyond what `retention` keeps.
void prune_logs(const std::filesystem::path& state_directory, const LogRetention& retention);

// Does so now and then, on a thread of its own.
Subscription keep_logs_pruned(EventLoop& loop, const AgentSettings& settings);

}  // namespace npuward
