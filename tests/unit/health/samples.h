#pragma once

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

#include "health/chip_table.h"

namespace npuward {

inline std::string content_of(const std::filesystem::path& file) {
  std::ostringstream content;
  content << std::ifstream(file).rdbuf();
  return content.str();
}

inline std::string fixture(const std::string& name) {
  return content_of(NPUWARD_SOURCE_DIR "/tests/fixtures/npu-smi/" + name + ".txt");
}

// "card:chip:health:temperature:used/total" for each chip, or the error.
inline std::string summary_of_table(std::string_view output) {
  const auto table = parse_chip_table(output);
  if (!table) return table.error();
  const auto shown = [](std::optional<int> value) { return value ? std::to_string(*value) : "?"; };
  std::vector<std::string> chips;
  for (const TableChip& listed : *table) {
    const ChipHealth& chip = listed.measured;
    chips.push_back(fmt::format("{}:{}:{}:{}:{}/{}", static_cast<int>(chip.card), static_cast<int>(chip.chip),
                                chip.health, shown(chip.temperature_c), shown(chip.memory_used_mb),
                                shown(chip.memory_total_mb)));
  }
  return fmt::to_string(fmt::join(chips, " "));
}

// Other people's real outputs, which are kept beside the repository rather than in it.
class RealSamples : public testing::Test {
 protected:
  void SetUp() override {
    if (!std::filesystem::exists(folder)) GTEST_SKIP() << "there are no samples in " << folder;
  }

  static std::string sample(const std::string& name) {
    return content_of(std::filesystem::path(folder) / name);
  }

  static std::vector<std::string> samples_of(std::string_view family) {
    std::vector<std::string> names;
    for (const auto& entry : std::filesystem::directory_iterator(folder)) {
      if (entry.path().filename().native().starts_with(family)) names.push_back(entry.path().filename());
    }
    EXPECT_FALSE(names.empty()) << family;
    return names;
  }

 private:
  static constexpr const char* folder = NPUWARD_SOURCE_DIR "/../shared/samples/npu-smi";
};

}  // namespace npuward
