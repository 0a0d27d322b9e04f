#pragma once

#include <filesystem>

#include "daemon/io/process.h"
#include "recovery/instance.h"

namespace npuward {

struct LauncherSite {
  std::filesystem::path state_directory;
  std::string address;
  bool embedded = false;  // Inside `npuward run`: launchers share our output, and end with us.
  ContainerSettings containers;
  bool serves_pods = false;
};

struct StartedLauncher {
  // Absent once it has ended. For a container, the runtime's command stands in until the launcher calls.
  std::optional<Process> keeper;
  uid_t uid = 0;
  std::filesystem::path cgroup;        // Empty: it has none to itself.
  std::optional<std::string> volumes;  // Present for a container: their fingerprints.
};

// Starts it where it will outlive the agent, and records it in its folder under `instances/`. It blocks.
Result<StartedLauncher> start_launcher(const LauncherSite& site, const InstanceOrder& order);

// What an earlier agent recorded in that folder.
StartedLauncher find_launcher(const std::filesystem::path& folder, uid_t uid);
// The last thing that the container runtime said, if it said anything.
std::string runtime_complaint(const std::filesystem::path& folder);

// Whether an instance id is safe as a file name.
bool is_instance_id(std::string_view text);
std::string boot_id();

}  // namespace npuward
