#pragma once

#include <optional>

#include "daemon/io/worker.h"
#include "daemon/wire/sockets.h"
#include "recovery/node_messages.h"

namespace npuward {

// An agent's connection to the controller. With a token file, it enrols whenever it needs to.
class ControllerLine {
 public:
  struct Callbacks {
    std::function<void(ToAgent)> on_message;
    std::function<void()> on_reached;
    std::function<void()> on_lost;
  };
  ControllerLine(EventLoop& loop, const AgentSettings& settings, Callbacks callbacks);

  // Fails only for what is wrong on this node. It keeps trying a controller that is away, or that refuses it.
  Result<> open();
  // Reports describe the present, so none is queued while the controller is away.
  void send(const FromAgent& message);

 private:
  Result<> dial();
  void enrol();
  void try_again(bool was_refused);
  void receive();
  void on_link_event();
  void say(const std::string& news);

  EventLoop& loop_;
  const AgentSettings& settings_;
  Callbacks callbacks_;
  ControllerLink link_;
  zmq::context_t context_;
  std::optional<Dealer> dealer_;
  std::optional<Inbox> messages_;
  std::optional<Inbox> link_events_;
  Subscription retry_;
  std::string last_said_;
  Worker enroller_;
};

}  // namespace npuward
