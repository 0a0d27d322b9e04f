#pragma once

#include <string_view>

#include "daemon/io/event_loop.h"

namespace npuward {

// What a service tells systemd. Under anything else it does nothing.
class ServiceManager {
 public:
  explicit ServiceManager(EventLoop& /*loop*/) {}
  void ready() {}
  void reloading() {}  // Until the next ready().
  void stopping() {}
  void status(std::string_view /*line*/) {}  // Cheap when it has not changed.
};

}  // namespace npuward
