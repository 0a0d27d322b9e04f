#pragma once

// A node's simulated NPUs are files in its folder: the state, npus.json, and npu-smi and hccn_tool, links to
// the program that prints that state as the real tools would. docs/simulator.md lists the keys.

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
  bool link_up = true;
  int link_flaps = 0;
  std::string net_health = "Success";
  int corrected_errors = 0;
  int retired_pages = 0;
  int lanes_lost = 0;
  bool busy = false;  // With a process that is not npuward's.
  bool survives_reset = false;
  int resets = 0;
  NPUWARD_RECORD(SimulatedChip, codes, missing, health, temperature_c, link_up, link_flaps, net_health,
                 corrected_errors, retired_pages, lanes_lost, busy, survives_reset, resets)
};

struct SimulatedNpus {
  std::vector<SimulatedChip> chips = std::vector<SimulatedChip>(8);  // By logic id, each on its own card.
  bool hang = false;
  std::optional<std::string> error;  // Printed in place of every answer.
  int reset_questions = 1;
  NPUWARD_RECORD(SimulatedNpus, chips, hang, error, reset_questions)
};

// Makes the folder and its files. A state that is already there is kept.
Result<> create_simulated_npus(const std::filesystem::path& directory, int chips);
Result<SimulatedNpus> load_simulated_npus(const std::filesystem::path& directory);

Result<> show_simulated_fault(const std::filesystem::path& directory, LogicId chip, std::string code);
Result<> reset_simulated_chip(const std::filesystem::path& directory, LogicId chip);
// Makes one chip well again, or every chip and the tool itself.
Result<> clear_simulated_faults(const std::filesystem::path& directory, std::optional<LogicId> chip);

}  // namespace npuward
