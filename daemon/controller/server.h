#pragma once

#include <map>

#include "daemon/controller/controller_service.h"
#include "daemon/wire/sockets.h"

namespace npuward {

// The controller's one ZeroMQ socket, for agents and users alike. A peer is who its CURVE key says, and no
// other key gets past the handshake.
class Server {
 public:
  // Throws zmq::error_t if it cannot listen. Nodes that share one key are told apart by their `name_label`.
  Server(EventLoop& loop, const ControllerSettings& settings, const std::string& secret_key,
         ControllerService& service, std::string name_label = "");

  void send_to_node(const std::string& node, const ToAgent& message);
  [[nodiscard]] std::size_t nodes_connected() const { return nodes_by_descriptor_.size(); }

 private:
  struct Peer {
    std::string id;
    int descriptor = -1;
  };
  void authenticate();
  void receive();
  void notice_disconnections();
  void send(const std::string& route, const std::string& bytes);

  const std::map<std::string, Principal>& principals_;
  ControllerService& service_;
  std::string name_label_;
  zmq::context_t context_;
  zmq::socket_t authenticator_{context_, zmq::socket_type::rep};
  zmq::socket_t router_{context_, zmq::socket_type::router};
  zmq::socket_t monitor_;
  std::map<std::string, Peer> routes_;
  std::map<int, std::string> nodes_by_descriptor_;
  Inbox handshakes_;
  Inbox messages_;
  Inbox disconnections_;
};

}  // namespace npuward
