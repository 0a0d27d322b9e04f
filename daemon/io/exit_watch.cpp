#include "daemon/io/exit_watch.h"

#include <poll.h>
#include <sys/wait.h>

#include <thread>

#include "daemon/io/process.h"
#include "daemon/io/unix_socket.h"

namespace npuward {
namespace {

constexpr int look_every_ms = 20;
constexpr std::size_t stat_threads = 20;

// A zombie whose other threads are still on their way out has not yet let go of anything.
bool is_running(pid_t pid, long start_ticks) {
  const auto stat = process_stat(pid);
  return stat.size() > stat_start_ticks && std::stol(stat[stat_start_ticks]) == start_ticks &&
         (stat[stat_state] != "Z" || stat[stat_threads] != "1");
}

// Closes `line` when the process has exited, or when nobody holds the other end any more.
void await_exit(pid_t pid, long start_ticks, Fd line) {
  siginfo_t child{};
  if (TEMP_FAILURE_RETRY(::waitid(P_PID, pid, &child, WEXITED | WNOWAIT)) == 0) return;
  pollfd hung_up{.fd = line.get(), .events = POLLIN};
  while (is_running(pid, start_ticks) && ::poll(&hung_up, 1, look_every_ms) <= 0) {
  }
}

}  // namespace

Result<Fd> watch_exit(pid_t pid, long start_ticks) {
  auto line = make_socket_pair();
  if (!line) return fail(line.error());
  try {
    std::thread(await_exit, pid, start_ticks, std::move(line->second)).detach();
  } catch (const std::system_error& error) {
    return fail_errno("cannot watch process " + std::to_string(pid), error.code().value());
  }
  return std::move(line->first);
}

}  // namespace npuward
