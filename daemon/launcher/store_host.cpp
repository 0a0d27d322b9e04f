#include "daemon/launcher/store_host.h"

#include <arpa/inet.h>
#include <sys/wait.h>

#include <csignal>

#include "daemon/io/unix_socket.h"
#include "daemon/launcher/python.h"

namespace npuward {
namespace {

constexpr int helper_socket_number = 3;

union Endpoint {
  sockaddr any;
  sockaddr_in v4;
  sockaddr_in6 v6;
};

// On the node's address if that is a literal one, else on all.
Result<Fd> bind_port(const std::string& address, int port, bool listen) {
  Endpoint endpoint{.v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)}};
  if (::inet_pton(AF_INET6, address.c_str(), &endpoint.v6.sin6_addr) != 1) {
    endpoint.v4 = {.sin_family = AF_INET, .sin_port = htons(port)};
    ::inet_pton(AF_INET, address.c_str(), &endpoint.v4.sin_addr);
  }
  Fd socket(::socket(endpoint.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  // While it does not listen, this also lets the command bind the port that we keep for it.
  const int yes = 1;
  ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  if (::bind(socket.get(), &endpoint.any, sizeof endpoint) != 0 ||
      (listen && ::listen(socket.get(), 65535) != 0)) {
    return fail_errno("cannot listen on " + address + " port " + std::to_string(port));
  }
  return socket;
}

int port_of(const Fd& socket) {
  Endpoint endpoint{};
  socklen_t size = sizeof endpoint;
  ::getsockname(socket.get(), &endpoint.any, &size);
  return ntohs(endpoint.v4.sin_port);
}

}  // namespace

Result<launcher::PortsReserved> StoreHost::reserve(int fixed_port) {
  fixed_port_ = fixed_port;
  auto listener = bind_port(address_, 0, true);
  auto command_port = bind_port(address_, 0, false);
  if (!listener || !command_port) return fail(listener ? command_port.error() : listener.error());
  next_listener_ = std::move(*listener);
  next_command_port_ = std::move(*command_port);
  return launcher::PortsReserved{fixed_port != 0 ? fixed_port : port_of(next_listener_),
                                 port_of(next_command_port_)};
}

Result<> StoreHost::renew(bool serve) {
  if (serve && fixed_port_ != 0) {
    // This frees the port at once, although the helper still holds the socket.
    ::shutdown(listener_.get(), SHUT_RDWR);
    auto listener = bind_port(address_, fixed_port_, true);
    if (!listener) return fail(listener.error());
    next_listener_ = std::move(*listener);
  }
  listener_ = serve ? std::move(next_listener_) : Fd();
  command_port_ = serve ? std::move(next_command_port_) : Fd();
  pass_to_helper();
  return {};
}

void StoreHost::pass_to_helper() {
  if (helper_)
    send_with_descriptors(helper_socket_.get(), ".",
                          listener_ ? std::vector{listener_.get()} : std::vector<int>{});
}

Result<> StoreHost::start_helper(const RankCommand& command) {
  if (helper_) return {};
  command_ = command;
  auto sockets = make_socket_pair();
  if (!sockets) return fail(sockets.error());
  SpawnOptions options{
      .arguments = boot_command(command.python, "store_host.py"),
      .environment = command.environment,
      .descriptors = {{STDERR_FILENO, STDERR_FILENO}, {helper_socket_number, sockets->second.get()}},
      .new_session = true,
      .signal_when_we_die = SIGKILL};
  auto helper = spawn(options);
  if (!helper) return fail(helper.error());
  helper_ = std::move(*helper);
  helper_socket_ = std::move(sockets->first);
  pass_to_helper();
  return {};
}

void StoreHost::on_exit(pid_t pid, int wait_status) {
  if (pid != helper_pid()) return;
  helper_.reset();
  // It exits by itself only where there is no PyTorch. If it was killed, its clients will fail and need
  // another.
  if (WIFSIGNALED(wait_status) && WTERMSIG(wait_status) != SIGSEGV && WTERMSIG(wait_status) != SIGABRT &&
      command_) {
    std::ignore = start_helper(*command_);
  }
}

}  // namespace npuward
