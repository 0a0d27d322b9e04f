#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "config/result.h"
#include "health/chip_table.h"

namespace npuward {

// What came of running a tool once.
struct ToolOutcome {
  enum class End { succeeded, failed, not_started, timed_out, overflowed, blocked };
  End end = End::succeeded;
  std::string detail;  // Unless it succeeded: "exit status 187", "gave no answer within 20 s".
  std::string output;
  std::string errors;
  std::optional<int> exit_status;  // Only if it failed by itself, and not of a signal.
};

// Why a node cannot be read, in one line, and what to try.
struct ProbeFailure {
  std::string reason;
  std::string hint;
};

// The chips that `npu-smi info` listed, or the cause of its failure.
tl::expected<std::vector<TableChip>, ProbeFailure> read_chip_table(const ToolOutcome& outcome);

}  // namespace npuward
