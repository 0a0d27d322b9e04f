#include "daemon/launcher/keeper.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "daemon/launcher/descendants.h"

namespace npuward {
namespace {

int await_launcher(pid_t launcher, const sigset_t& signals) {
  while (true) {
    const int signal = ::sigwaitinfo(&signals, nullptr);
    if (signal == SIGHUP) ::kill(launcher, SIGKILL);
    if (signal == SIGTERM || signal == SIGINT) ::kill(launcher, SIGTERM);
    if (int status = 0; ::waitpid(launcher, &status, WNOHANG) == launcher) {
      return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    }
  }
}

}  // namespace

int keep(const std::function<int()>& launcher) {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGCHLD, SIGHUP, SIGINT, SIGTERM}) sigaddset(&signals, signal);
  ::sigprocmask(SIG_BLOCK, &signals, nullptr);
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);

  const pid_t keeper = ::getpid();
  const pid_t child = ::fork();
  if (child < 0) return EXIT_FAILURE;
  if (child == 0) {
    ::prctl(PR_SET_CHILD_SUBREAPER, 1);
    ::prctl(PR_SET_PDEATHSIG, SIGHUP);
    ::sigprocmask(SIG_UNBLOCK, &signals, nullptr);
    // Threads that copy output may be blocked for good, so nothing is unwound.
    ::_exit(::getppid() == keeper ? launcher() : EXIT_FAILURE);
  }
  const int status = await_launcher(child, signals);
  while (!kill_descendants({})) {
    ::wait(nullptr);
    while (::waitpid(-1, nullptr, WNOHANG) > 0) {
    }
  }
  return status;
}

}  // namespace npuward
