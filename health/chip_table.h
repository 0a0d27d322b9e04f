#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "config/result.h"
#include "health/verdict.h"

namespace npuward {

// What one layout or another of npu-smi tells of a chip's other numbers.
struct ChipNumbers {
  std::optional<LogicId> logic_id;
  std::optional<PhysicalId> physical_id;
  bool operator==(const ChipNumbers&) const = default;
};

struct TableChip {
  ChipHealth measured;  // Without faults, and with its logic and physical ids still to be settled.
  ChipNumbers numbers;
  bool queried_by_card = false;  // The 950 has no chip ids, and refuses -c.
  bool operator==(const TableChip&) const = default;
};

// Reads the output of `npu-smi info`: at least one chip, or what is wrong with it.
Result<std::vector<TableChip>> parse_chip_table(std::string_view output);

}  // namespace npuward
