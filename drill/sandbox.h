#pragma once

// A real controller and agents on loopback, with simulated NPUs. docs/cli.md shows the folder's layout.

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "config/record.h"
#include "config/result.h"

namespace npuward {

// What is absent stays as the sandbox has it, or takes its default in a new one.
struct SandboxWish {
  std::optional<int> nodes;
  std::optional<int> chips;
};

struct SandboxView {
  std::string config;  // For NPUWARD_CONFIG.
  int nodes = 0;
  int chips = 0;
  std::vector<std::string> started;  // The services that were not running.
  NPUWARD_RECORD(SandboxView, config, nodes, chips, started)
};

class Sandbox {
 public:
  static constexpr int default_nodes = 3;
  static constexpr int default_chips = 8;
  static constexpr int most_nodes = 256;

  static Result<Sandbox> open(const std::filesystem::path& directory);
  // Refuses a folder that holds anything else.
  static Result<Sandbox> open_or_create(const std::filesystem::path& directory, const SandboxWish& wish);

  // Starts whatever is not running, and returns when every node has reported.
  [[nodiscard]] Result<SandboxView> up() const;
  // Leaves nothing running, the jobs included.
  [[nodiscard]] Result<> down() const;

  [[nodiscard]] Result<std::filesystem::path> node_directory(const std::string& node) const;

 private:
  explicit Sandbox(const std::filesystem::path& directory)
      : directory_(std::filesystem::weakly_canonical(std::filesystem::absolute(directory))) {}

  [[nodiscard]] std::vector<std::string> node_names() const;
  [[nodiscard]] std::vector<std::string> service_names() const;
  [[nodiscard]] Result<> prepare() const;

  std::filesystem::path directory_;
  int nodes_ = default_nodes;
  int chips_ = default_chips;
};

}  // namespace npuward
