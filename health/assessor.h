#pragma once

// Makes one verdict of everything that the node's sources have said.

#include <set>
#include <variant>

#include "health/escalation.h"
#include "health/event_codes.h"
#include "health/host_checks.h"
#include "health/kernel_log.h"
#include "health/port.h"
#include "health/relapses.h"
#include "health/trends.h"

namespace npuward {

struct EccReading {
  ChipAddress chip;
  EccCounts counts;
};
struct LanesReading {
  ChipAddress chip;
  int lanes = 0;
};
struct KernelMessage {
  std::string text;
};
using Evidence =
    std::variant<DeviceEvent, HccnConf, PortReading, EccReading, LanesReading, KernelMessage, CheckResult>;

struct ChipMemory {
  ChipAddress address;
  EventCodes events;
  Escalation escalation;
  Trends trends;
  Port port;
  NPUWARD_RECORD(ChipMemory, address, events, escalation, trends, port)
};

// What must survive a restart of the agent.
struct HealthMemory {
  std::vector<ChipMemory> chips;
  KernelFaults kernel;
  std::map<std::string, CheckState> checks;
  Relapses relapses;
  NPUWARD_RECORD(HealthMemory, chips, kernel, checks, relapses)
};

class Assessor {
 public:
  // `last_read` are the chips as npu-smi last showed them.
  Assessor(HealthSettings settings, std::vector<ChipHealth> last_read, HealthMemory memory);

  void configure(HealthSettings settings);
  void on_reading(Time now, NodeHealth reading);
  void on_evidence(Time now, const Evidence& evidence);
  // Chips that we are resetting: their links and lanes drop, and their old events are void.
  void excuse(std::set<ChipAddress> chips);
  // Each says whether anything was held.
  bool release(ChipAddress chip);
  bool release_host() { return memory_.kernel.release(); }

  NodeHealth assess(Time now);

  [[nodiscard]] const HealthSettings& settings() const { return settings_; }
  [[nodiscard]] const NodeHealth& reading() const { return reading_; }
  [[nodiscard]] const HealthMemory& memory() const { return memory_; }

 private:
  void on(Time now, const DeviceEvent& event);
  void on(Time now, const HccnConf& conf);
  void on(Time now, const PortReading& reading);
  void on(Time now, const EccReading& reading);
  void on(Time now, const LanesReading& reading);
  void on(Time now, const KernelMessage& message);
  void on(Time now, const CheckResult& result);
  ChipMemory& memory_of(ChipAddress address);

  HealthSettings settings_;
  NodeHealth reading_;
  HealthMemory memory_;
  std::set<ChipAddress> excused_;
};

// Brings the state and reason of `reading` up to date with faults that were added to it or taken from it.
NodeHealth rejudge(NodeHealth reading);

}  // namespace npuward
