#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <vector>

#include "health/chip_mapping.h"
#include "health/error_codes.h"
#include "health/tool_outcome.h"
#include "health/verdict.h"

namespace npuward {

// Everything that npu-smi said in one reading. A query that failed, or was not made, leaves no entry.
struct ChipReading {
  std::vector<TableChip> table;
  std::optional<ChipMapping> mapping;
  std::map<ChipAddress, ErrorCodes> codes;
};

// Turns a node's successive readings into verdicts, and remembers what one reading alone cannot tell:
// which chips to expect, their ids, and the faults last known.
class ChipTracker {
 public:
  // Tables in a row that must lack a chip before that is its fault.
  static constexpr int absences_to_vanish = 3;

  explicit ChipTracker(std::vector<ChipHealth> last_known = {});

  // What else to ask, given this reading's table.
  [[nodiscard]] bool needs_mapping(const std::vector<TableChip>& table) const;
  [[nodiscard]] std::vector<TableChip> chips_to_query(const std::vector<TableChip>& table) const;

  NodeHealth judge(const ChipReading& reading);
  [[nodiscard]] NodeHealth unknown(ProbeFailure failure) const;

 private:
  struct Tracked {
    ChipHealth health;
    int absences = 0;
    bool contradicted = false;  // The table said OK, and the query after it did not.
  };

  static void update_listed(Tracked& chip, ChipHealth measured, const ErrorCodes* answer);
  static void update_absent(Tracked& chip);
  [[nodiscard]] bool is_newcomer(const TableChip& chip) const;
  [[nodiscard]] std::vector<ChipHealth> chips() const;

  std::map<ChipAddress, Tracked> tracked_;
  ChipMapping mapping_;
  std::size_t tables_ = 0;
};

}  // namespace npuward
