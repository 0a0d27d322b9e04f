#pragma once

// All the agent's decisions: the verdict on the node, its repairs, and its instances.

#include "health/assessor.h"
#include "recovery/agent/agent_core.h"
#include "recovery/agent/repairs.h"

namespace npuward::agent {

// What the agent keeps on disk.
struct NodeMemory {
  // Raised only for a change that an older agent would misread; unknown keys are ignored.
  static constexpr int current_version = 1;
  int version = current_version;
  std::vector<ChipHealth> chips;  // As npu-smi last showed them, less the figures.
  HealthMemory health;
  RepairMemory repairs;
  NPUWARD_RECORD(NodeMemory, version, chips, health, repairs)
};

struct ReleaseAsked {
  Ticket ticket = 0;
  ReleaseIsolation request;
};
struct Saved {
  bool succeeded = false;
};
using NodeEvent = std::variant<Event, Evidence, HealthSettings, ReleaseAsked, ToolEnded, Saved>;

// Answered by one Saved.
struct Save {
  NodeMemory memory;
};
struct VerdictChanged {
  NodeHealth before;
  NodeHealth after;
};
using NodeAction = std::variant<Action, RepairAction, NodeAnswer, Save, VerdictChanged>;

class NodeCore {
 public:
  NodeCore(Time now, std::string address, Duration probe_interval, HealthSettings settings,
           NodeMemory memory);

  void handle(Time now, const NodeEvent& event);
  [[nodiscard]] std::vector<NodeAction> decide(Time now);
  // Heartbeats are frequent enough for every wait in the verdict and the repairs.
  [[nodiscard]] Time next_deadline() const { return core_.next_deadline(); }

 private:
  [[nodiscard]] NodeMemory memory() const;
  [[nodiscard]] bool is_saved() const;
  void on_reading(Time now, NodeHealth reading);
  NodeAnswer release(Time now, const ReleaseAsked& asked);

  Core core_;
  Assessor assessor_;
  Repairs repairs_;
  std::vector<ChipHealth> chips_to_save_;
  Chips written_off_;  // Missing, and no longer expected back.
  bool cluster_observes_ = false;
  NodeHealth verdict_;
  Time probe_began_;
  std::optional<Time> reading_began_;
  NodeMemory saved_;
  std::optional<NodeMemory> saving_;
  Time next_save_;
  std::vector<NodeAnswer> answers_;
};

}  // namespace npuward::agent
