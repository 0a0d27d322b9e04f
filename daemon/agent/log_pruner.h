#pragma once

#include <sys/types.h>

#include "config/settings.h"
#include "daemon/io/event_loop.h"

namespace npuward {

// The logs of one replica that has ended.
struct EndedLogs {
  std::filesystem::path folder;
  uid_t owner = 0;
  Duration age{};
  std::uintmax_t bytes = 0;
};

std::vector<EndedLogs> find_ended_logs(const std::filesystem::path& state_directory);

// When they are too large, the account that has most gives up its oldest. Each keeps its newest.
std::vector<std::filesystem::path> logs_to_remove(std::vector<EndedLogs> all, const LogRetention& retention);

// Removes those now and then, on a thread of its own.
Subscription keep_logs_pruned(EventLoop& loop, const AgentSettings& settings);

}  // namespace npuward
