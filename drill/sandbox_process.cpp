#include "drill/sandbox_process.h"

#include <fmt/core.h>
#include <poll.h>

#include <csignal>

namespace npuward {

bool exits_within(const Process& process, Duration patience) {
  pollfd exited{.fd = process.exit_fd(), .events = POLLIN};
  return ::poll(&exited, 1, static_cast<int>(std::max(patience, Duration()) / 1ms)) > 0;
}

Result<> end_processes(const std::vector<Process>& processes, int signal, Duration patience) {
  using Clock = std::chrono::steady_clock;
  for (const Process& process : processes) {
    process.signal(signal);
    process.signal(SIGCONT);  // A drill may have frozen it.
  }
  const auto deadline = Clock::now() + patience;
  Result<> outcome;
  for (const Process& process : processes) {
    if (exits_within(process, std::chrono::floor<Duration>(deadline - Clock::now()))) continue;
    process.signal(SIGKILL);
    if (!exits_within(process, patience))
      outcome = fail(fmt::format("process {} outlives SIGKILL", process.pid()));
  }
  return outcome;
}

}  // namespace npuward
