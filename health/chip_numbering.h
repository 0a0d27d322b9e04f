#pragma once

#include <vector>

#include "health/chip_mapping.h"

namespace npuward {

// Gives each chip a logic id of its own, and a physical id. `sources` are in order of trust. A chip that none
// of them numbers takes the lowest free logic id, and that as its physical id too.
void number_chips(std::vector<ChipHealth>& chips, const std::vector<ChipMapping>& sources);

}  // namespace npuward
