#pragma once

#include <sys/types.h>

#include <csignal>
#include <filesystem>

#include "recovery/launcher/events.h"

namespace npuward {

inline std::filesystem::path process_folder(pid_t pid) { return "/proc/" + std::to_string(pid); }

// Can block on a process that is stuck in a driver, so keep it off the event loop.
std::optional<launcher::ProcessInfo> inspect_process(pid_t pid, int stop_signal = SIGTERM);

}  // namespace npuward
