#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <string_view>

namespace npuward {

// What a service tells systemd. Under anything else it does nothing.
class ServiceManager {
 public:
  // Sends the log to the journal, and feeds the watchdog for as long as `loop` runs its timers.
  template <class Loop>
  explicit ServiceManager(Loop& loop) : ServiceManager() {
    if (feeding_interval_.count() > 0) keep_feeding(loop);
  }
  ServiceManager(const ServiceManager&) = delete;
  ServiceManager& operator=(const ServiceManager&) = delete;

  void ready();
  void reloading();  // Until the next ready().
  void stopping();
  void status(std::string_view line);  // Cheap when it has not changed.

 private:
  ServiceManager();
  static void feed_watchdog();

  template <class Loop>
  void keep_feeding(Loop& loop) {
    feed_watchdog();
    next_feeding_ = loop.after(feeding_interval_, [this, &loop] { keep_feeding(loop); });
  }

  std::chrono::milliseconds feeding_interval_{};
  std::shared_ptr<void> next_feeding_;
  std::string status_;
};

}  // namespace npuward
