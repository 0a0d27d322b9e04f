#pragma once

// A node's simulated NPUs are two files in its folder: the state, npus.json, and npu-smi, a link to the
// program that prints that state as the real tool would. docs/health.md lists the keys.

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "config/record.h"
#include "config/result.h"
#include "health/ids.h"

namespace npuward {

struct SimulatedChip {
  std::vector<std::string> codes;
  bool missing = false;
  std::optional<std::string> health;  // Absent: it follows from the codes.
  int temperature_c = 42;
  NPUWARD_RECORD(SimulatedChip, codes, missing, health, temperature_c)
};

struct SimulatedNpus {
  std::vector<SimulatedChip> chips = std::vector<SimulatedChip>(8);  // By logic id, each on its own card.
  bool hang = false;
  std::optional<std::string> error;  // Printed in place of every answer.
  NPUWARD_RECORD(SimulatedNpus, chips, hang, error)
};

// Makes the folder and both files. A state that is already there is kept.
Result<> create_simulated_npus(const std::filesystem::path& directory, int chips);
Result<SimulatedNpus> load_simulated_npus(const std::filesystem::path& directory);

Result<> show_simulated_fault(const std::filesystem::path& directory, LogicId chip, std::string code);
// Makes one chip well again, or every chip and the tool itself.
Result<> clear_simulated_faults(const std::filesystem::path& directory, std::optional<LogicId> chip);

}  // namespace npuward
