#pragma once

#include <deque>
#include <functional>
#include <utility>

#include "daemon/io/event_loop.h"

namespace npuward {

// Connects a pure core to the event loop. Events that arrive together are decided on together, never from
// inside the code that raised them, and the core is woken at its deadline.
template <class Core, class Event, class Action>
class CoreDriver {
 public:
  template <class... Arguments>
  CoreDriver(EventLoop& loop, std::function<void(Action&)> perform, Arguments&&... arguments)
      : loop_(loop), perform_(std::move(perform)), core_(std::forward<Arguments>(arguments)...) {
    run_at(loop.now());
  }

  void notify(Event event) {
    events_.push_back(std::move(event));
    if (events_.size() == 1) run_at(loop_.now());
  }

  Core& core() { return core_; }

 private:
  void run_at(Time when) {
    timer_ = when == Time::max() ? nullptr : loop_.at(when, [this] { run(); });
  }

  void run() {
    do {
      for (Event& event : std::exchange(events_, {})) core_.handle(loop_.now(), std::move(event));
      for (Action& action : core_.decide(loop_.now())) perform_(action);
    } while (!events_.empty());
    run_at(core_.next_deadline());
  }

  EventLoop& loop_;
  std::function<void(Action&)> perform_;
  Core core_;
  std::deque<Event> events_;
  Subscription timer_;
};

}  // namespace npuward
