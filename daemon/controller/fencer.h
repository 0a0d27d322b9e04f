#pragma once

#include "daemon/agent/tool_runner.h"
#include "recovery/controller/controller_core.h"

namespace npuward {

// Runs the operator's command that makes sure of a silent node's death.
class Fencer {
 public:
  Fencer(EventLoop& loop, FenceSettings settings)
      : settings_(std::move(settings)), runner_(loop, "/usr/bin/env") {}
  void run(const controller::RunFenceCommand& fence, std::function<void(controller::FenceEnded)> done);

 private:
  FenceSettings settings_;
  ToolRunner runner_;
};

}  // namespace npuward
