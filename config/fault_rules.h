#pragma once

// What a site says about fault codes, in the two files that MindCluster uses for it.

#include <cstdint>
#include <map>
#include <optional>
#include <string_view>

#include "config/fault_level.h"
#include "config/result.h"
#include "config/time.h"

namespace npuward {

class Field;

using CodeValue = std::uint64_t;  // A few codes have nine digits.

// Hex, in either case, with or without 0x.
std::optional<CodeValue> code_value(std::string_view text);

struct FrequencyRule {
  Duration window{};
  int times = 0;
  FaultLevel level = FaultLevel::manually_separate_npu;
  std::optional<Duration> release_after;  // Since the fault last cleared. Absent: an operator must.
  bool operator==(const FrequencyRule&) const = default;
};

struct DurationRule {
  Duration fault_timeout{};
  Duration recover_timeout{};
  FaultLevel level = FaultLevel::pre_separate_npu;
  bool operator==(const DurationRule&) const = default;
};

struct FaultRules {
  std::map<CodeValue, FaultLevel> levels;  // These override the catalog.
  std::map<CodeValue, FaultLevel> network_levels;
  std::map<CodeValue, FrequencyRule> frequency;
  std::map<CodeValue, DurationRule> duration;
  std::optional<FrequencyRule> relapses;  // For each code above SubHealthFault that `frequency` lacks.
  Duration boot_timeout = 150s;           // After a reset.
  bool operator==(const FaultRules&) const = default;
};

// MindCluster's default frequency and duration rules.
FaultRules shipped_fault_rules();

void read_fault_codes(const Field& root, FaultRules& rules);
// Each section that the file has replaces the rules of that kind.
void read_fault_customization(const Field& root, FaultRules& rules);

}  // namespace npuward
