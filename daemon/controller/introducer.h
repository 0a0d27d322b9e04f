#pragma once

#include "daemon/wire/sockets.h"
#include "daemon/wire/token.h"

namespace npuward {

// Tells the controller's public key to holders of the standing token, who cannot connect without it. It
// listens with a key that is derived from the token, so they can tell it from a stranger.
class Introducer {
 public:
  // Throws zmq::error_t if it cannot listen.
  Introducer(EventLoop& loop, const std::string& endpoint, const Token& token,
             const std::string& controller_key);

 private:
  void answer();

  std::string answer_;
  zmq::context_t context_;  // Of its own, since the server's checks every key.
  zmq::socket_t router_{context_, zmq::socket_type::router};
  Inbox questions_;
};

}  // namespace npuward
