// npuward-launcher INSTANCE AGENT_SOCKET ADDRESS LOG_DIRECTORY [--tied|--pod]: started by the agent or the
// kubelet.

#include <fcntl.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "daemon/io/files.h"
#include "daemon/io/unix_socket.h"
#include "daemon/launcher/keeper.h"
#include "daemon/launcher/launcher_service.h"

namespace npuward {
namespace {

// Whoever starts us, systemd or a container runtime, cannot hand the log down.
Result<> open_output() {
  const char* path = std::getenv("NPUWARD_OUTPUT");
  if (path == nullptr) return {};
  return open_file(path, O_WRONLY | O_APPEND).map([](const Fd& log) {
    ::dup2(log.get(), STDOUT_FILENO);
    ::dup2(log.get(), STDERR_FILENO);
    ::unsetenv("NPUWARD_OUTPUT");
  });
}

int run_launcher(const LauncherOptions& options) {
  std::signal(SIGPIPE, SIG_IGN);
  const std::string hand_over_address = "@npuward/" + options.instance;
  auto listener = listen_unix(hand_over_address);
  if (!listener) {
    std::fprintf(stderr, "npuward-launcher: %s\n", listener.error().c_str());
    return EXIT_FAILURE;
  }
  EventLoop loop;
  LauncherService service(loop, options, std::move(*listener), hand_over_address);
  loop.run();
  return EXIT_SUCCESS;
}

}  // namespace
}  // namespace npuward

int main(int count, char** arguments) {
  if (count < 5) {
    std::fputs("npuward-launcher is started by the npuward agent; use `npuward run` instead\n", stderr);
    return 64;
  }
  if (const auto opened = npuward::open_output(); !opened) {
    std::fprintf(stderr, "npuward-launcher: %s\n", opened.error().c_str());
    return EXIT_FAILURE;
  }
  const std::string_view mode = count > 5 ? arguments[5] : "";
  const npuward::LauncherOptions options{arguments[1], arguments[2],     arguments[3],
                                         arguments[4], mode == "--tied", mode == "--pod"};
  return npuward::keep([&] { return npuward::run_launcher(options); });
}
