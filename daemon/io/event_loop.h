#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "config/time.h"

namespace npuward {

// Keeps a callback registered. Dropping it, also from inside the callback, ends the calls.
using Subscription = std::shared_ptr<void>;

// The Asio loop of a process, behind an interface that is cheap to include. It outlives its subscriptions.
class EventLoop {
 public:
  EventLoop();
  ~EventLoop();

  void run();
  void stop();
  // The one member that other threads may call.
  void post(std::function<void()> work);

  // Wall time at start-up plus monotonic time since: a clock step moves no deadline.
  [[nodiscard]] Time now() const;

  // Called for as long as the descriptor is ready. It becomes non-blocking.
  [[nodiscard]] Subscription on_readable(int fd, std::function<void()> callback);
  [[nodiscard]] Subscription on_writable(int fd, std::function<void()> callback);
  [[nodiscard]] Subscription on_signal(const std::vector<int>& signals, std::function<void(int)> callback);
  // Called once.
  [[nodiscard]] Subscription at(Time deadline, std::function<void()> callback);
  [[nodiscard]] Subscription after(Duration delay, std::function<void()> callback) {
    return at(now() + delay, std::move(callback));
  }

 private:
  struct Context;
  std::unique_ptr<Context> context_;
};

}  // namespace npuward
