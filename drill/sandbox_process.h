#pragma once

// Ending processes that outlive the command that started them.
#include <vector>

#include "daemon/io/process.h"

namespace npuward {

bool exits_within(const Process& process, Duration patience);
// Sends `signal`, then SIGKILL to those that outlast `patience`. Returns when all have exited.
Result<> end_processes(const std::vector<Process>& processes, int signal, Duration patience);

}  // namespace npuward
