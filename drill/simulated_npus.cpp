#include "drill/simulated_npus.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <functional>

#include "config/json.h"
#include "daemon/io/files.h"
#include "daemon/io/process.h"
#include "health/catalog.h"

namespace npuward {
namespace {

namespace fs = std::filesystem;

constexpr int chips_max = 64;

fs::path state_file(const fs::path& directory) { return directory / "npus.json"; }

Result<> save(const fs::path& directory, const SimulatedNpus& npus) {
  return replace_file(state_file(directory), as_json(npus).dump(2) + '\n');
}

void link_to(const fs::path& target, const fs::path& link) {
  if (fs::is_symlink(link) && fs::read_symlink(link) != target) fs::remove(link);
  if (!fs::is_symlink(link)) fs::create_symlink(target, link);
}

// Changes the state under a lock, so that two drills at once both take effect.
Result<> edit(const fs::path& directory, std::optional<LogicId> chip,
              const std::function<void(SimulatedNpus&)>& change) {
  const auto lock = open_file(directory, O_RDONLY | O_DIRECTORY);
  if (!lock) return fail(lock.error());
  if (::flock(lock->get(), LOCK_EX) != 0) return fail_errno("cannot lock " + directory.string());
  auto npus = load_simulated_npus(directory);
  if (!npus) return fail(npus.error());
  if (chip && static_cast<std::size_t>(*chip) >= npus->chips.size()) {
    return fail(fmt::format("there is no chip {}: the node has {}, numbered from 0", static_cast<int>(*chip),
                            npus->chips.size()));
  }
  change(*npus);
  return save(directory, *npus);
}

}  // namespace

Result<> create_simulated_npus(const fs::path& directory, int chips) {
  if (chips < 1 || chips > chips_max) {
    return fail(fmt::format("a simulated node has 1 to {} chips, not {}", chips_max, chips));
  }
  const fs::path program = program_directory() / "npuward-sim-smi";
  try {
    if (!fs::exists(program)) return fail("the NPU simulator is missing: " + program.string());
    fs::create_directories(directory);
    link_to(program, directory / "npu-smi");
    link_to(program, directory / "hccn_tool");
    link_to(program_directory() / "npuward-sim-dcmi.so", directory / "libdcmi.so");
    ::mkfifo((directory / "dcmi-events").c_str(), S_IRUSR | S_IWUSR);
    if (fs::exists(state_file(directory))) return {};
  } catch (const fs::filesystem_error& error) {
    return fail_errno("cannot create " + error.path1().string(), error.code().value());
  }
  std::string ports;
  for (int port = 0; port < chips; ++port) {
    ports += fmt::format("address_{0}=192.0.2.{1}\nnetdetect_{0}=192.0.2.254\n", port, port + 1);
  }
  return replace_file(directory / "hccn.conf", ports, 0644, Durability::none).and_then([&] {
    return save(directory, {.chips = std::vector<SimulatedChip>(chips)});
  });
}

Result<SimulatedNpus> load_simulated_npus(const fs::path& directory) {
  const auto content = read_file(state_file(directory));
  if (!content) return fail(content.error());
  SimulatedNpus npus;
  try {
    read_json(Json::parse(*content), npus);
  } catch (const std::exception& error) {
    return fail(fmt::format("cannot read {}: {}", state_file(directory).string(), error.what()));
  }
  for (SimulatedChip& chip : npus.chips) {
    for (std::string& code : chip.codes) {
      const auto spelt = parse_fault_code(code);
      if (!spelt) return fail(state_file(directory).string() + ": " + spelt.error());
      code = *spelt;
    }
  }
  return npus;
}

Result<> show_simulated_fault(const fs::path& directory, LogicId chip, std::string code) {
  const auto spelt = parse_fault_code(code);
  if (!spelt) return fail(spelt.error());
  code = *spelt;
  return edit(directory, chip, [&](SimulatedNpus& npus) {
    auto& codes = npus.chips[static_cast<std::size_t>(chip)].codes;
    if (std::ranges::count(codes, code) == 0) codes.push_back(std::move(code));
  });
}

Result<> reset_simulated_chip(const fs::path& directory, LogicId chip) {
  return edit(directory, chip, [&](SimulatedNpus& npus) {
    SimulatedChip& target = npus.chips[static_cast<std::size_t>(chip)];
    ++target.resets;
    if (!target.survives_reset) target.codes.clear();
  });
}

Result<> clear_simulated_faults(const fs::path& directory, std::optional<LogicId> chip) {
  return edit(directory, chip, [&](SimulatedNpus& npus) {
    if (chip) {
      npus.chips[static_cast<std::size_t>(*chip)] = {};
    } else {
      npus = {.chips = std::vector<SimulatedChip>(npus.chips.size())};
    }
  });
}

}  // namespace npuward
