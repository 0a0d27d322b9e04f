#pragma once

// Sources of evidence besides npu-smi's table. Each is in the file of its name, runs for as long as its
// subscription is held, and never blocks the loop.

#include "config/settings.h"
#include "daemon/io/event_loop.h"
#include "health/assessor.h"

namespace npuward {

struct SourceContext {
  EventLoop& loop;
  ProbeSettings probe;
  HealthSettings settings;
  std::vector<ChipHealth> chips;  // As last read.
  std::function<void(Evidence)> tell;
  std::weak_ptr<void> first_rounds;  // If set, each poll holds it until its first round has ended.
};

Subscription watch_events(const SourceContext& context);
Subscription watch_network(const SourceContext& context);
Subscription watch_counters(const SourceContext& context);
Subscription watch_kernel_log(const SourceContext& context);
Subscription watch_checks(const SourceContext& context);

// The program that makes the calls which may crash or hang.
std::string sensor_program();

}  // namespace npuward
