#pragma once

#include <string>
#include <vector>

#include "config/record.h"

namespace npuward {

enum class VolumeKind { host_path, nfs, scratch, memory, rank_table };
NPUWARD_NAMES(VolumeKind, "hostPath", "nfs", "emptyDir", "memory", "rankTable")

// A volumeMount, with its volume.
struct Mount {
  VolumeKind kind = VolumeKind::host_path;
  std::string source;  // A path, or "server:/path". Empty for the other kinds.
  std::string target;
  bool read_only = false;
  bool create = false;  // DirectoryOrCreate
  NPUWARD_RECORD(Mount, kind, source, target, read_only, create)
};

struct ContainerSettings {
  std::string runtime;               // Such as "docker". Empty: commands run on the host.
  std::vector<std::string> options;  // More for its `run`.
};

// The node label by which `submit` knows where images are used.
inline constexpr std::string_view runtime_label = "npuward.io/container-runtime";

}  // namespace npuward
