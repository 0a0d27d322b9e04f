#pragma once

#include "config/time.h"
#include "daemon/io/process.h"

namespace npuward {

// A transient systemd service. It inherits nothing from the agent: neither its cgroup, nor what confines it.
struct ReplicaUnit {
  std::string slice;
  std::string instance;
  std::string job_name;
  std::vector<std::string> command;
  Environment environment;
  std::string user;              // Empty: root.
  std::filesystem::path output;  // Empty: the journal.
  Duration grace_period{};
};

// Gives its main process. It blocks.
Result<Process> start_unit(const ReplicaUnit& unit);

}  // namespace npuward
