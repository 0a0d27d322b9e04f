#pragma once

#include <atomic>
#include <map>

#include "daemon/controller/controller_service.h"
#include "daemon/controller/turnstile.h"
#include "daemon/wire/sockets.h"

namespace npuward {

// The controller's one ZeroMQ socket, for agents and users alike. A peer is who its CURVE key says, and no
// other key gets past the handshake.
class Server {
 public:
  // Throws zmq::error_t if it cannot listen. Nodes that share one key are told apart by their `name_label`,
  // and are not paced.
  Server(EventLoop& loop, const ControllerSettings& settings, const std::string& secret_key,
         ControllerService& service, std::string name_label = "");
  ~Server();

  // A stored key. A revocation holds from now on, also for open connections.
  void learn(const controller::KeyRecord& key);
  void send_to_node(const std::string& node, const ToAgent& message);
  [[nodiscard]] std::size_t nodes_connected() const { return nodes_by_descriptor_.size(); }
  [[nodiscard]] std::string endpoint() const { return router_.get(zmq::sockopt::last_endpoint); }

 private:
  using Message = Turnstile::Message;
  // All the connections of one key.
  struct Speaker {
    const controller::KeyRecord* key = nullptr;
    Turnstile turnstile;
    Subscription next_turn;
    // Bytes that ZeroMQ holds for it. ZeroMQ's thread counts them down.
    std::shared_ptr<std::atomic<std::size_t>> unsent = std::make_shared<std::atomic<std::size_t>>();
    Time quiet_until;
  };
  struct NodeRoute {
    std::string id;
    int descriptor = -1;
    Speaker* speaker = nullptr;
  };
  void authenticate();
  void note_stranger(const std::string& key, std::string_view address);
  void receive();
  void serve(Speaker& speaker);
  void schedule(Speaker& speaker);
  void hear(Speaker& speaker, const Message& message);
  void hear_request(Speaker& speaker, const Message& message);
  void hear_node(Speaker& speaker, const Message& message);
  void refuse(Speaker& speaker, const Message& message, const std::string& why);
  void reply(Speaker& speaker, const std::string& route, std::int64_t number, Reply reply);
  void notice_disconnections();
  void send(Speaker& speaker, const std::string& route, std::string bytes);

  EventLoop& loop_;
  controller::Keyring keyring_;
  ControllerService& service_;
  std::string name_label_;
  zmq::context_t context_;
  zmq::socket_t authenticator_{context_, zmq::socket_type::rep};
  zmq::socket_t router_{context_, zmq::socket_type::router};
  zmq::socket_t monitor_;
  std::map<std::string, Speaker> speakers_;  // By key.
  std::map<std::string, NodeRoute> routes_;
  std::map<int, std::string> nodes_by_descriptor_;
  int strangers_ = 0;
  Subscription strangers_summary_;
  Inbox handshakes_;
  Inbox messages_;
  Inbox disconnections_;
};

}  // namespace npuward
