#pragma once

// The runtime mounts as root, so a job's account must be shown to reach each path by itself.

#include "config/containers.h"
#include "daemon/agent/accounts.h"
#include "daemon/io/mounts.h"

namespace npuward {

// Gives each hostPath, nfs and scratch mount a source on this node, free of links. Scratch folders are made
// in `instance_folder`. It blocks.
Result<std::vector<Mount>> resolve_volumes(std::vector<Mount> mounts, const User& user,
                                           const std::filesystem::path& instance_folder);

// Where this node has mounted "server:/path", or a folder above it.
std::optional<std::filesystem::path> find_nfs_path(const MountTable& node, const std::string& source);

// A line for each source, that says what a mount of it will look like in any namespace.
std::string fingerprint_volumes(const MountTable& node, const std::vector<Mount>& resolved);
// False if a path was swapped for a link between our check and the runtime's mount.
bool has_volumes(const MountTable& container, std::string_view fingerprints);

}  // namespace npuward
