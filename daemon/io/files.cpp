#include "daemon/io/files.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>

#include <array>

namespace npuward {

Result<Fd> open_file(const std::filesystem::path& file, int flags, mode_t mode) {
  Fd fd(::open(file.c_str(), flags | O_CLOEXEC, mode));
  if (!fd) return fail_errno("cannot open " + file.string());
  return fd;
}

Result<std::string> read_file(const std::filesystem::path& file) {
  const auto fd = open_file(file, O_RDONLY);
  if (!fd) return fail(fd.error());
  std::string content;
  std::array<char, 8192> buffer{};
  while (true) {
    const ssize_t count = TEMP_FAILURE_RETRY(::read(fd->get(), buffer.data(), buffer.size()));
    if (count < 0) return fail_errno("cannot read " + file.string());
    if (count == 0) return content;
    content.append(buffer.data(), count);
  }
}

Result<> write_all(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(::write(fd, bytes.data(), bytes.size()));
    if (count >= 0) {
      bytes.remove_prefix(count);
    } else if (errno == EAGAIN) {
      pollfd writable{.fd = fd, .events = POLLOUT};
      ::poll(&writable, 1, -1);
    } else {
      return fail_errno("cannot write");
    }
  }
  return {};
}

Result<> replace_file(const std::filesystem::path& file, std::string_view bytes, mode_t mode,
                      Durability durability) {
  const std::string draft = file.string() + ".new";
  const auto fd = open_file(draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, mode);
  if (!fd) return fail(fd.error());
  if (!write_all(fd->get(), bytes) || (durability == Durability::synced && ::fsync(fd->get()) != 0) ||
      ::rename(draft.c_str(), file.c_str()) != 0) {
    return fail_errno("cannot write " + file.string());
  }
  return {};
}

Result<Fd> lock_directory(const std::filesystem::path& directory) {
  std::error_code error;
  std::filesystem::create_directories(directory, error);
  if (error) return fail_errno("cannot create " + directory.string(), error.value());
  auto lock = open_file(directory / "lock", O_RDWR | O_CREAT, 0600);
  if (lock && ::flock(lock->get(), LOCK_EX | LOCK_NB) != 0) {
    return fail("another npuward process is using " + directory.string());
  }
  return lock;
}

Result<Pipe> make_pipe() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return fail_errno("cannot create a pipe");
  return Pipe{Fd(ends[0]), Fd(ends[1])};
}

}  // namespace npuward
