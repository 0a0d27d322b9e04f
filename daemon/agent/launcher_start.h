#pragma once

#include <filesystem>

#include "daemon/io/process.h"
#include "recovery/instance.h"

namespace npuward {

struct LauncherSite {
  std::filesystem::path state_directory;
  std::string address;
  bool embedded = false;  // Inside `npuward run`: launchers share our output, and end with us.
};

struct StartedLauncher {
  std::optional<Process> keeper;  // Absent once it has ended.
  uid_t uid = 0;
  std::filesystem::path cgroup;  // Empty: it has none to itself.
};

// Starts it where it will outlive the agent, and records it in its folder under `instances/`. It blocks.
Result<StartedLauncher> start_launcher(const LauncherSite& site, const InstanceOrder& order);

// Whether an instance id is safe as a file name.
bool is_instance_id(std::string_view text);
std::string boot_id();

}  // namespace npuward
