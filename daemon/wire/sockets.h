#pragma once

// ZeroMQ plumbing shared by the controller, the agent and the CLI.

#include <functional>
#include <optional>
#include <zmq.hpp>

#include "config/settings.h"
#include "daemon/io/event_loop.h"

namespace npuward {

// Limits and keep-alives for either end.
void configure_link(zmq::socket_t& socket);

// A CURVE client socket. It connects, and reconnects, in the background; `monitor` hears how that goes.
struct Dealer {
  zmq::socket_t socket;
  zmq::socket_t monitor;
};
Result<Dealer> dial_controller(zmq::context_t& context, const ControllerLink& link, bool queue_while_down);

zmq::socket_t monitor_socket(zmq::context_t& context, zmq::socket_t& socket, int events);
struct LinkEvent {
  int kind;
  int value;
};
std::optional<LinkEvent> next_link_event(zmq::socket_t& monitor);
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
