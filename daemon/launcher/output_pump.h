#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "config/secret_stream.h"
#include "config/time.h"
#include "daemon/io/fd.h"

namespace npuward {

// Copies one stream, with the job's secrets blanked out, to its logs and to any shared output. That gets
// whole lines, so that ranks do not cut into each other. It has a thread, since a write may block, which then
// holds up only that stream.
class OutputPump {
 public:
  static std::shared_ptr<OutputPump> start(Fd source, std::vector<Fd> logs, Fd output, SecretStream secrets);
  OutputPump(Fd source, std::vector<Fd> logs, Fd output, SecretStream secrets)
      : source_(std::move(source)),
        logs_(std::move(logs)),
        output_(std::move(output)),
        secrets_(std::move(secrets)) {}

  // All that has been written so far is out, but for what may be the start of a secret.
  [[nodiscard]] bool is_idle() const;
  void await_idle(Duration at_most) const;
  [[nodiscard]] bool has_ended() const { return ended_; }

 private:
  void run();

  Fd source_;
  std::vector<Fd> logs_;
  Fd output_;
  SecretStream secrets_;
  std::atomic<bool> busy_ = false;
  std::atomic<bool> ended_ = false;
};

}  // namespace npuward
