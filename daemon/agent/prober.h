#pragma once

#include <functional>
#include <memory>

#include "config/settings.h"
#include "daemon/io/event_loop.h"
#include "health/verdict.h"

namespace npuward {

// Reads this node's health by running npu-smi, without ever blocking the loop.
class Prober {
 public:
  // `last_known` gives the chips to expect, and the faults to keep while readings fail.
  Prober(EventLoop& loop, ProbeSettings settings, NodeHealth last_known);
  ~Prober();

  // One reading at a time. `done` is called exactly once, later, and may start the next.
  void read(std::function<void(const NodeHealth&)> done);

 private:
  class Reading;
  std::unique_ptr<Reading> reading_;
};

// An npu-smi command, followed by the flags that name a chip or its whole card.
std::vector<std::string> about_chip(std::vector<std::string> command, const ChipHealth& chip, bool by_card);
// The 950 has no chip ids, and refuses -c.
bool is_addressed_by_card(const ChipHealth& chip);

// One reading, on a loop of its own.
NodeHealth read_health_once(const ProbeSettings& settings);

}  // namespace npuward
