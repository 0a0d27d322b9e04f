#pragma once

// Version 2 cgroups, each named by its directory. They hold on to processes that have lost every ancestor of
// ours.

#include <sys/types.h>

#include <filesystem>
#include <string>

namespace npuward {

// Empty where cgroup v2 is not mounted.
std::filesystem::path cgroup_of(pid_t pid);
// A new one for a replica, below our own. Empty where that is not allowed.
std::filesystem::path create_replica_cgroup(const std::string& instance);
// Those that have been empty since an agent left them behind.
void remove_empty_replica_cgroups();
// Kills all that is in a replica's cgroup. True once nothing is, and then it is removed.
bool clear_cgroup(const std::filesystem::path& cgroup);

}  // namespace npuward
