#pragma once

#include "config/health_settings.h"
#include "health/hccn.h"
#include "health/latch.h"
#include "health/verdict.h"

namespace npuward {

// One answer from hccn_tool. What is absent stays as it was.
struct PortReading {
  PhysicalId port{};
  std::optional<bool> link_up;
  std::optional<bool> reachable;
  std::optional<int> recent_downs;
};

// A chip's network port.
struct Port {
  std::string misconfigured;  // How, if it is.
  bool link_down = false;
  Latch unreachable;
  bool flapping = false;
  NPUWARD_RECORD(Port, misconfigured, link_down, unreachable, flapping)

  void on_conf(const HccnConf& conf, PhysicalId id);
  void on_reading(const NetworkSettings& settings, const PortReading& reading);
  // A link that is down gets the driver's code for that, so the same rules apply whoever saw it.
  void add_faults(ChipHealth& chip) const;
};

}  // namespace npuward
