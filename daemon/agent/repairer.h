#pragma once

#include "config/settings.h"
#include "daemon/agent/tool_runner.h"
#include "recovery/agent/repairs.h"

namespace npuward {

// Runs the tools of a reset or a validation.
class Repairer {
 public:
  Repairer(EventLoop& loop, const ProbeSettings& probe, std::function<void(const ToolOutcome&)> done)
      : npu_smi_(loop, probe.npu_smi), shell_(loop, shell), timeout_(probe.timeout), done_(std::move(done)) {}

  void perform(const HealthSettings& settings, const agent::RepairAction& action);

 private:
  ToolRunner npu_smi_;
  ToolRunner shell_;
  Duration timeout_;
  std::function<void(const ToolOutcome&)> done_;
};

}  // namespace npuward
