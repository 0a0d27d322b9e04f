#pragma once

#include <functional>

#include "config/containers.h"
#include "daemon/agent/accounts.h"
#include "recovery/instance.h"

namespace npuward {

// One replica's container, in the terms of Docker's command line.
struct Container {
  std::string instance;
  std::string job_name;
  std::string image;
  User user;
  std::vector<Mount> volumes;  // Resolved.
  std::vector<AssignedChip> chips;
  std::filesystem::path installation;  // The folder above bin/.
  std::filesystem::path state_directory;
  std::filesystem::path logs;
  std::vector<std::string> launcher_arguments;
  Duration grace_period{};
};

// `exists` tells which of the driver's files and devices this node has.
Result<std::vector<std::string>> container_command(const ContainerSettings& settings,
                                                   const Container& container,
                                                   const std::function<bool(const std::string&)>& exists);

// The order as it must read inside the container.
InstanceOrder inside_container(InstanceOrder order);

// Whether it is process 1 of a PID namespace below ours, so that its end is the end of all that is there.
bool leads_container(pid_t pid);

}  // namespace npuward
