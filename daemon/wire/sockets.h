#pragma once

// ZeroMQ plumbing shared by the controller, the agent and the CLI.

#include <functional>
#include <optional>
#include <zmq.hpp>

#include "config/settings.h"
#include "daemon/io/event_loop.h"
#include "daemon/wire/keys.h"

namespace npuward {

// Makes a router a CURVE server, with limits and keep-alives.
void configure_listener(zmq::socket_t& router, const std::string& secret_key);
// Neither waits.
std::vector<zmq::message_t> receive_frames(zmq::socket_t& socket);
void send_routed(zmq::socket_t& router, const std::string& route, zmq::message_t frame);

// A CURVE client socket. It connects, and reconnects, in the background; `monitor` hears how that goes.
struct Dealer {
  explicit Dealer(zmq::context_t& context);
  Dealer(Dealer&&) = default;
  ~Dealer();

  zmq::socket_t socket;
  zmq::socket_t monitor;
};
Result<Dealer> dial_as(zmq::context_t& context, const KeyPair& own, const std::string& endpoint,
                       const std::string& controller_key, bool queue_while_down);
Result<Dealer> dial_controller(zmq::context_t& context, const ControllerLink& link, bool queue_while_down);

zmq::socket_t monitor_socket(zmq::context_t& context, zmq::socket_t& socket, int events);
// Before the monitor closes: an event with nowhere to go blocks ZeroMQ's I/O thread for ever.
void stop_monitoring(zmq::socket_t& socket);
struct LinkEvent {
  int kind;
  int value;
};
std::optional<LinkEvent> next_link_event(zmq::socket_t& monitor);
inline constexpr std::string_view key_not_accepted =
    "the controller does not know this key, or has revoked it; ask an operator for a token, and run `npuward "
    "join`";
// What a failed handshake means to a person. Empty for other events.
std::string_view handshake_problem(const LinkEvent& event);

// Calls `receive_one` for each message that arrives. ZeroMQ's descriptor signals only edges, and a send can
// swallow one, so call check() after sending.
class Inbox {
 public:
  Inbox(EventLoop& loop, zmq::socket_t& socket, std::function<void()> receive_one);
  void check();

 private:
  void drain();

  EventLoop& loop_;
  zmq::socket_t& socket_;
  std::function<void()> receive_one_;
  Subscription readable_;
  Subscription pending_check_;
};

}  // namespace npuward
