#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>

#include <algorithm>

#include "daemon/agent/line_reader.h"
#include "daemon/agent/sources.h"
#include "daemon/io/files.h"

namespace npuward {
namespace {

// Past all that is already there: an old line may tell of something long since mended.
Result<Fd> open_at_end(const std::string& path) {
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0) return fail_errno("cannot open " + path);
  const bool is_pipe = S_ISFIFO(status.st_mode);
  constexpr dev_t kmsg_device = 0x10B;
  if (!is_pipe && (!S_ISCHR(status.st_mode) || status.st_rdev != kmsg_device)) {
    return fail(path + " is neither the kernel's log device nor a named pipe");
  }
  // As one of its writers, we never meet the end of a pipe.
  auto fd = open_file(path, (is_pipe ? O_RDWR : O_RDONLY) | O_NONBLOCK);
  if (!fd) return fd;
  if (is_pipe) {
    std::vector<char> old(::fcntl(fd->get(), F_GETPIPE_SZ));
    std::ignore = ::read(fd->get(), old.data(), old.size());
  } else if (::lseek(fd->get(), 0, SEEK_END) < 0) {
    return fail_errno("cannot skip the old lines of " + path);
  }
  return fd;
}

}  // namespace

Subscription watch_kernel_log(const SourceContext& context) {
  const HostSettings& host = context.settings.host;
  if (host.kernel_log.empty()) return nullptr;
  auto fd = open_at_end(host.kernel_log);
  if (!fd) {
    spdlog::warn("the kernel log is not watched: {}", fd.error());
    return nullptr;
  }
  return std::make_shared<LineReader>(context.loop, std::move(*fd), [&context, &host](std::string_view line) {
    auto message = parse_kernel_record(line);
    const auto matches = [&](const KernelRule& rule) { return rule.pattern.found_in(*message); };
    if (message && std::ranges::any_of(host.kernel_rules, matches))
      context.tell(KernelMessage{std::move(*message)});
  });
}

}  // namespace npuward
