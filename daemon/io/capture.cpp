#include "daemon/io/capture.h"

#include <poll.h>
#include <sys/mman.h>

#include <csignal>

#include "config/text.h"
#include "daemon/io/files.h"

namespace npuward {
namespace {

constexpr Duration time_to_die = 1s;

bool ends_within(const Process& process, Duration patience) {
  pollfd exited{.fd = process.exit_fd(), .events = POLLIN};
  return TEMP_FAILURE_RETRY(::poll(&exited, 1, static_cast<int>(patience / 1ms))) > 0;
}

std::string content_of(const Fd& file) {
  return std::string(
      without_outer_spaces(read_file("/proc/self/fd/" + std::to_string(file.get())).value_or("")));
}

}  // namespace

Result<std::string> capture(SpawnOptions options, Duration timeout) {
  const Fd output(::memfd_create("output", MFD_CLOEXEC));
  const Fd errors(::memfd_create("errors", MFD_CLOEXEC));
  options.descriptors = {{STDOUT_FILENO, output.get()}, {STDERR_FILENO, errors.get()}};
  options.new_session = true;
  const auto child = spawn(options);
  if (!child) return fail(child.error());
  const std::string& name = options.arguments.front();
  if (!ends_within(*child, timeout)) {
    ::kill(-child->pid(), SIGKILL);
    if (ends_within(*child, time_to_die)) std::ignore = child->reap();
    return fail(name + " gave no answer within " + format_duration(timeout));
  }
  const int status = child->reap().value_or(0);
  if (status == 0) return content_of(output);
  const std::string complaint = content_of(errors);
  return fail(complaint.empty() ? name + " ended with " + describe_exit(status) : complaint);
}

}  // namespace npuward
