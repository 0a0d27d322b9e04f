#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "config/fault_level.h"
#include "config/record.h"
#include "health/ids.h"

namespace npuward {

// What npu-smi says of a chip that it can read, least severe first.
enum class Severity { ok, warning, alarm, critical };
NPUWARD_NAMES(Severity, "OK", "Warning", "Alarm", "Critical")

// In any letter case. Absent for UNKNOWN, and for any word that we have not met.
std::optional<Severity> severity_of(std::string_view health);

// The health of a chip that npu-smi used to list.
inline constexpr std::string_view missing_health = "Missing";

struct Fault {
  std::string code;  // Upper-case hex. Empty for a fault without one, such as a vanished chip.
  FaultLevel level = FaultLevel::not_handle;
  std::string meaning;
  bool drill = false;
  NPUWARD_RECORD(Fault, code, level, meaning, drill)
};

struct ChipHealth {
  CardId card{};
  ChipId chip{};
  LogicId logic_id{};
  PhysicalId physical_id{};
  std::string name;
  std::string health;  // As npu-smi printed it.
  std::optional<int> temperature_c;
  std::optional<int> aicore_percent;
  std::optional<int> memory_used_mb;
  std::optional<int> memory_total_mb;
  std::optional<FaultLevel> level;  // The highest among `faults`. Every fault's effects apply, not only its.
  std::vector<Fault> faults;
  bool network_unhealthy = false;  // Bars it from new jobs of several replicas, and evicts none.
  NPUWARD_RECORD(ChipHealth, card, chip, logic_id, physical_id, name, health, temperature_c, aicore_percent,
                 memory_used_mb, memory_total_mb, level, faults, network_unhealthy)

  [[nodiscard]] ChipAddress address() const { return {card, chip}; }
};

// In the order of `npuward probe`'s exit codes.
enum class NodeState { healthy, sub_healthy, unhealthy, unknown };
NPUWARD_NAMES(NodeState, "Healthy", "SubHealthy", "Unhealthy", "Unknown")

struct NodeHealth {
  NodeState state = NodeState::unknown;
  std::string reason;
  std::string hint;  // What to try, when the state is Unknown.
  // An Unknown node keeps the chips and faults last known.
  std::vector<ChipHealth> chips;
  std::vector<Fault> faults;  // Of the whole node, so they concern every job on it.
  NPUWARD_RECORD(NodeHealth, state, reason, hint, chips, faults)
};

// "chip 3: 80E20207 SubHealthFault, SoC is running hot", with "(drill)" after a drill's.
std::string describe_fault(const ChipHealth& chip, const Fault& fault);

std::string describe_fault(const Fault& fault);

// The fault of a chip that has stayed out of npu-smi's table.
Fault vanished_fault();
bool has_vanished(const ChipHealth& chip);

// Whether a new job may have the chip. One that npu-smi cannot read has no fault, and is still not usable.
bool is_usable(const ChipHealth& chip);

// The verdict on a node whose chips have just been read. It also sets each chip's level.
NodeHealth judge_node(std::vector<ChipHealth> chips, std::vector<Fault> node_faults = {});

// Whether it is Unknown because npu-smi gave no table at all, and not for the sake of one chip.
bool probe_failed(const NodeHealth& health);

// Adds a fault to the chip with that logic id, or else to the node, and brings the verdict up to date.
// An Unknown node stays Unknown.
void add_fault(NodeHealth& health, std::optional<LogicId> chip, Fault fault);

// The same state and the same faults on each chip, whatever the figures.
bool same_verdict(const NodeHealth& one, const NodeHealth& other);

}  // namespace npuward
