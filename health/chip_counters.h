#pragma once

#include <cstdint>
#include <map>
#include <string_view>

#include "config/result.h"
#include "health/ids.h"

namespace npuward {

// Over the chip's life, HBM and DDR together.
struct EccCounts {
  std::int64_t corrected = 0;
  std::int64_t retired_pages = 0;
  NPUWARD_RECORD(EccCounts, corrected, retired_pages)
};

// Reads the output of `npu-smi info -t ecc` about one card.
Result<std::map<ChipId, EccCounts>> parse_ecc(std::string_view output);

// The lanes that are up, over all the links in the output of `npu-smi info -t hccs` about one chip.
Result<int> parse_hccs_lanes(std::string_view output);

}  // namespace npuward
