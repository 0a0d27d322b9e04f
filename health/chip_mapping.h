#pragma once

#include <map>
#include <string_view>

#include "config/result.h"
#include "health/chip_table.h"

namespace npuward {

using ChipMapping = std::map<ChipAddress, ChipNumbers>;

// Reads the output of `npu-smi info -m`, leaving out the cards' management controllers.
Result<ChipMapping> parse_chip_mapping(std::string_view output);

}  // namespace npuward
