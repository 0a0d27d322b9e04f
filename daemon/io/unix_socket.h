#pragma once

#include <sys/socket.h>

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "daemon/io/fd.h"

namespace npuward {

// An address is a path of any length, or "@name" in the abstract namespace. Anyone may connect: check
// peer_of().
Result<Fd> listen_unix(const std::string& address);
Result<Fd> connect_unix(const std::string& address);
// Empty when nobody is waiting.
Fd accept_connection(int listener);
Result<std::pair<Fd, Fd>> make_socket_pair();
ucred peer_of(int socket);

// As send() and recv() without blocking, and with descriptors.
ssize_t send_with_descriptors(int socket, std::string_view bytes, const std::vector<int>& descriptors);
ssize_t receive_with_descriptors(int socket, std::string& append_to, std::vector<Fd>& descriptors);

}  // namespace npuward
