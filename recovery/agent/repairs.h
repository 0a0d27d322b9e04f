#pragma once

// Brings chips back to service: hot reset, then validation. One of either runs at a time, and from its first
// phase to its last its chips carry a fault that keeps new jobs off them.
//
//   reset:       fencing → saving → checking → running → confirming
//   validation:                     checking → running → confirming

#include <map>
#include <set>
#include <variant>

#include "config/health_settings.h"
#include "health/tool_outcome.h"

namespace npuward::agent {

using Chips = std::set<ChipAddress>;

struct ChipRepair {
  ChipAddress address;
  std::vector<Time> resets;
  bool owes_validation = false;
  std::string isolated;  // Why, if it is out until an operator releases it.
  NPUWARD_RECORD(ChipRepair, address, resets, owes_validation, isolated)
};

struct RepairMemory {
  std::vector<ChipRepair> chips;
  std::vector<ChipAddress> resetting;
  NPUWARD_RECORD(RepairMemory, chips, resetting)
};

// Each of these three is answered by one ToolEnded.
struct ListProcesses {};
struct ResetChip {
  ChipHealth chip;
  bool in_band = false;
};
struct Validate {
  std::vector<LogicId> chips;
};
struct Note {
  std::string text;
};
using RepairAction = std::variant<ListProcesses, ResetChip, Validate, Note>;

struct ToolEnded {
  ToolOutcome outcome;
};

// The chips that a reset of this one may take down.
Chips ring_of(const ChipHealth& chip, const std::vector<ChipHealth>& all, std::optional<int> ring_size);

class Repairs {
 public:
  struct Situation {
    Time now;
    const HealthSettings& settings;
    Chips held;             // By instances.
    bool may_act = false;   // The controller is there, and does not tell us to keep our hands off.
    bool observes = false;  // By the node's setting or the cluster's.
    bool is_saved = false;  // `memory()` is on disk.
    std::optional<Time> reading_began;
  };

  Repairs(Time now, RepairMemory memory);

  void on_tool_ended(ToolOutcome outcome) { outcome_ = std::move(outcome); }
  // Says whether the chip was isolated.
  bool release(ChipAddress chip);
  // Moves on by what `health` shows, and then adds its own faults to it.
  std::vector<RepairAction> advance(const Situation& situation, NodeHealth& health);

  [[nodiscard]] const RepairMemory& memory() const { return memory_; }
  [[nodiscard]] Chips chips_in_reset() const {
    return work_ && work_->is_reset && work_->phase >= Phase::running ? work_->chips : Chips{};
  }
  [[nodiscard]] bool awaits_reading() const { return work_ && work_->phase == Phase::confirming; }

 private:
  enum class Phase { fencing, saving, checking, running, confirming };
  struct Work {
    bool is_reset = false;
    Chips chips;
    ChipAddress culprit;
    Phase phase = Phase::fencing;
    Time since;
    std::string failure;
    bool in_band = false;
  };

  void note_debts(const Situation& situation, const NodeHealth& health);
  void consider_resets(const Situation& situation, const NodeHealth& health);
  void consider_validation(const Situation& situation, const NodeHealth& health);
  void carry_on(const Situation& situation, const NodeHealth& health);
  [[nodiscard]] bool may_start(const Situation& situation, const NodeHealth& health) const;
  void start_unless_busy(const Situation& situation, const NodeHealth& health, const ToolOutcome& table);
  void finish_running(const Situation& situation, const NodeHealth& health, const ToolOutcome& outcome);
  void confirm(const Situation& situation, const NodeHealth& health);
  void abandon(const Situation& situation, const std::string& why);
  void enter(Time now, Phase phase);
  void isolate(const ChipHealth& chip, std::string why);
  void add_faults(const Situation& situation, NodeHealth& health);
  ChipRepair& record_of(ChipAddress address);

  RepairMemory memory_;
  std::optional<Work> work_;
  std::optional<ToolOutcome> outcome_;
  std::map<ChipAddress, Time> ring_idle_since_;  // By the chip that needs the reset.
  Chips held_back_;                              // Would be reset now, if we might act.
  Time next_validation_;
  std::string last_obstacle_;
  std::vector<RepairAction> actions_;
};

}  // namespace npuward::agent
