#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "daemon/io/fd.h"

namespace npuward {

// Copies one stream of a rank to its logs and to the replica's output, whole lines at a time so that ranks do
// not cut into each other. It has a thread, since either may block, which then holds up only that rank.
class OutputPump {
 public:
  static std::shared_ptr<OutputPump> start(Fd source, std::vector<Fd> logs, Fd output);
  OutputPump(Fd source, std::vector<Fd> logs, Fd output)
      : source_(std::move(source)), logs_(std::move(logs)), output_(std::move(output)) {}

  // All that has been written so far is out.
  [[nodiscard]] bool is_idle() const;
  [[nodiscard]] bool has_ended() const { return ended_; }

 private:
  void run();

  Fd source_;
  std::vector<Fd> logs_;
  Fd output_;
  std::atomic<bool> busy_ = false;
  std::atomic<bool> ended_ = false;
};

}  // namespace npuward
