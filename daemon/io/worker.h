#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

#include "daemon/io/event_loop.h"

namespace npuward {

// A thread for calls that can block, such as disk writes. Tasks run in order.
class Worker {
 public:
  explicit Worker(EventLoop& loop)
      : loop_(loop), thread_([this](const std::stop_token& stop) { serve(stop); }) {}

  // `work` runs on the thread. `done` then gets its result on the loop, unless the worker has been destroyed.
  template <class Work, class Done>
  void run(Work work, Done done) {
    run([this, work = std::move(work), done = std::move(done), alive = std::weak_ptr(alive_)] {
      loop_.post([done, alive, result = std::make_shared<decltype(work())>(work())] {
        if (!alive.expired()) done(std::move(*result));
      });
    });
  }
  void run(std::function<void()> task);

 private:
  void serve(const std::stop_token& stop);

  EventLoop& loop_;
  std::shared_ptr<bool> alive_ = std::make_shared<bool>();
  std::mutex mutex_;
  std::condition_variable_any wake_;
  std::deque<std::function<void()>> tasks_;
  std::jthread thread_;  // Last, so that it finishes the queue while the rest still exists.
};

}  // namespace npuward
