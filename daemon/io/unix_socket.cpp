#include "daemon/io/unix_socket.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <array>
#include <cstring>
#include <filesystem>

#include "daemon/io/files.h"

namespace npuward {
namespace {

constexpr std::size_t descriptor_limit = 4;
using ControlBuffer = std::array<char, CMSG_SPACE(descriptor_limit * sizeof(int))>;

Result<Fd> attach(const std::string& address, int (*bind_or_connect)(int, const sockaddr*, socklen_t)) {
  std::string name = address;
  Fd directory;
  if (address.starts_with('@')) {
    name.front() = '\0';
  } else {
    // sun_path holds about 100 bytes, so the directory is named by a descriptor.
    const std::filesystem::path path(address);
    auto opened = open_file(path.parent_path(), O_PATH | O_DIRECTORY);
    if (!opened) return opened;
    directory = std::move(*opened);
    name = "/proc/self/fd/" + std::to_string(directory.get()) + '/' + path.filename().string();
  }
  sockaddr_un target{.sun_family = AF_UNIX};
  const std::size_t length = name.copy(target.sun_path, sizeof target.sun_path);
  Fd socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (bind_or_connect(socket.get(), reinterpret_cast<sockaddr*>(&target),
                      offsetof(sockaddr_un, sun_path) + length) != 0) {
    return fail_errno("cannot use the socket " + address);
  }
  return socket;
}

}  // namespace

Result<Fd> listen_unix(const std::string& address) {
  const bool is_file = !address.starts_with('@');
  if (is_file) ::unlink(address.c_str());
  auto socket = attach(address, ::bind);
  if (socket &&
      ((is_file && ::chmod(address.c_str(), 0666) != 0) || ::listen(socket->get(), SOMAXCONN) != 0)) {
    return fail_errno("cannot listen on " + address);
  }
  return socket;
}

Result<Fd> connect_unix(const std::string& address) { return attach(address, ::connect); }

Fd accept_connection(int listener) { return Fd(::accept4(listener, nullptr, nullptr, SOCK_CLOEXEC)); }

Result<std::pair<Fd, Fd>> make_socket_pair() {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return fail_errno("cannot make a socket");
  return std::pair(Fd(ends[0]), Fd(ends[1]));
}

ucred peer_of(int socket) {
  ucred peer{.pid = 0, .uid = static_cast<uid_t>(-1), .gid = static_cast<gid_t>(-1)};
  socklen_t size = sizeof peer;
  ::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer;
}

ssize_t send_with_descriptors(int socket, std::string_view bytes, const std::vector<int>& descriptors) {
  iovec data{const_cast<char*>(bytes.data()), bytes.size()};
  msghdr message{.msg_iov = &data, .msg_iovlen = 1};
  alignas(cmsghdr) ControlBuffer control{};
  if (!descriptors.empty()) {
    const std::size_t size = std::min(descriptors.size(), descriptor_limit) * sizeof(int);
    message.msg_control = control.data();
    message.msg_controllen = CMSG_SPACE(size);
    cmsghdr* header = CMSG_FIRSTHDR(&message);
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    header->cmsg_len = CMSG_LEN(size);
    std::memcpy(CMSG_DATA(header), descriptors.data(), size);
  }
  return ::sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

ssize_t receive_with_descriptors(int socket, std::string& append_to, std::vector<Fd>& descriptors) {
  std::array<char, 16384> buffer;
  iovec data{buffer.data(), buffer.size()};
  alignas(cmsghdr) ControlBuffer control{};
  msghdr message{
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
  const ssize_t count = ::recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  if (count <= 0) return count;
  append_to.append(buffer.data(), count);
  const cmsghdr* header = CMSG_FIRSTHDR(&message);
  if (header == nullptr || header->cmsg_type != SCM_RIGHTS) return count;
  std::vector<int> received((header->cmsg_len - CMSG_LEN(0)) / sizeof(int));
  std::memcpy(received.data(), CMSG_DATA(header), received.size() * sizeof(int));
  for (const int fd : received) descriptors.emplace_back(fd);
  descriptors.resize(std::min(descriptors.size(), descriptor_limit));
  return count;
}

}  // namespace npuward
