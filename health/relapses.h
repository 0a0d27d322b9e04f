#pragma once

// Isolates a chip on which one serious code keeps coming back, where no frequency rule names that code.

#include <set>
#include <vector>

#include "config/fault_rules.h"
#include "health/verdict.h"

namespace npuward {

// The same code on another chip within this time points to the software, so neither episode counts.
inline constexpr Duration coincidence_window = 30s;

// Whether `rules.relapses` applies to a code at this level.
bool can_relapse(const FaultRules& rules, std::string_view code, FaultLevel level);

struct Relapse {
  ChipAddress chip;
  std::string code;
  bool present = false;
  Time began;
  Time cleared;
  std::vector<Time> episodes;
  bool isolated = false;
  NPUWARD_RECORD(Relapse, chip, code, present, began, cleared, episodes, isolated)
};

struct Relapses {
  std::vector<Relapse> codes;
  NPUWARD_RECORD(Relapses, codes)

  // Adds a fault to each chip that is isolated. Nothing that begins on an `excused` chip counts.
  void apply(Time now, const FaultRules& rules, const std::set<ChipAddress>& excused,
             std::vector<ChipHealth>& chips);
  // Says whether the chip was isolated.
  bool release(ChipAddress chip);
};

}  // namespace npuward
