#pragma once

#include <functional>
#include <memory>

#include "config/kube_settings.h"
#include "daemon/io/event_loop.h"
#include "recovery/kube/call.h"

namespace npuward::kube {

// The Kubernetes API, on the event loop. No callback is called from inside the call that passed it. The
// client outlives the subscriptions that it gives.
class Client {
 public:
  struct Limits {
    std::size_t connections = 4;  // For calls. Each stream has one more.
    std::size_t waiting = 10000;  // Further calls fail.
    Duration timeout = 15s;       // For each try.
    int retries = 3;              // After an answer with Retry-After, or a token that has just been replaced.
  };
  // Reads the files, and talks to nobody yet. The token is read again for each call, since it rotates.
  static Result<std::unique_ptr<Client>> open(EventLoop& loop, const KubeCredentials& credentials,
                                              const Limits& limits);
  static Result<std::unique_ptr<Client>> open(EventLoop& loop, const KubeCredentials& credentials);
  virtual ~Client() = default;

  // Calls run side by side, in no order. Dropping the subscription withdraws one that has not been sent.
  [[nodiscard]] virtual Subscription send(Call call, std::function<void(Response)> done) = 0;
  // For a call that nobody will withdraw. `done` must be safe to call for as long as the client lives.
  virtual void send_detached(Call call, std::function<void(Response)> done) = 0;

  // A GET whose answer comes line by line.
  [[nodiscard]] virtual Subscription stream(const std::string& path, Duration timeout,
                                            std::function<void(std::string_view)> on_line,
                                            std::function<void(Response)> on_end) = 0;
};

}  // namespace npuward::kube
