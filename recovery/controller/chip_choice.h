#pragma once

// Which of one node's free chips a replica gets.

#include <optional>
#include <vector>

#include "config/layouts.h"
#include "health/verdict.h"

namespace npuward::controller {

using Chips = std::vector<const ChipHealth*>;

struct ChipChoice {
  Chips chips;
  int waste = 0;  // How badly it cuts up a ring. 0: not at all.
};

bool is_degraded(const std::vector<Fault>& faults);

// Absent if the layout's rings allow no such choice. With no layout, any chips will do.
// SubHealthy chips are used only if the others are not enough.
std::optional<ChipChoice> choose_chips(const Layout* layout, int count, Chips free);

}  // namespace npuward::controller
