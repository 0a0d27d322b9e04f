#include <fmt/core.h>

#include "cli/commands.h"
#include "cli/report.h"
#include "daemon/agent/prober.h"

namespace npuward {
namespace {

struct Options {
  ProbeSettings settings;
  Format format = Format::table;
};

std::string with_unit(std::optional<int> amount, std::string_view unit) {
  return amount ? fmt::format("{}{}", *amount, unit) : "";
}

Cell level_cell(std::optional<FaultLevel> level) {
  if (!level) return "";
  return {name_of(*level), withholds_chip(*level) ? Tone::bad : Tone::caution};
}

void fill(Page& page, const NodeHealth& health) {
  page.fields({{"State", state_cell(health.state)}, {"Reason", health.reason}, {"Try", health.hint}});
  std::vector<Row> chips;
  std::vector<Row> faults;
  for (const ChipHealth& chip : health.chips) {
    const int id = static_cast<int>(chip.logic_id);
    const std::string total = chip.memory_total_mb ? fmt::format(" / {} MB", *chip.memory_total_mb) : " MB";
    chips.push_back({id, fmt::format("{}/{}", static_cast<int>(chip.card), static_cast<int>(chip.chip)),
                     chip.name, chip.health, with_unit(chip.temperature_c, " C"),
                     with_unit(chip.aicore_percent, "%"), with_unit(chip.memory_used_mb, total),
                     level_cell(chip.level)});
    for (const Fault& fault : chip.faults)
      faults.push_back({id, fault.code, level_cell(fault.level), fault.meaning});
  }
  if (chips.empty()) return;
  page.blank_line();
  page.table({"ID", "CARD/CHIP", "NAME", "HEALTH", "TEMP", "AICORE", "MEMORY", "LEVEL"}, std::move(chips));
  if (faults.empty()) return;
  page.blank_line();
  page.table({"ID", "CODE", "LEVEL", "MEANING"}, std::move(faults));
}

int probe(const Options& options) {
  const NodeHealth health = read_health_once(options.settings);
  report(options.format, health, fill);
  return static_cast<int>(health.state);
}

}  // namespace

void add_probe(Command& root) {
  Command& command = root.subcommand(
      "probe", "Read this node's chips; exit 0 Healthy, 1 SubHealthy, 2 Unhealthy, 3 Unknown");
  Options& options = command.runs(probe);
  command.option("--npu-smi", "PATH", "The tool to run (npu-smi)", into(options.settings.npu_smi));
  command.option(
      "--timeout", "SECONDS",
      fmt::format("The time allowed for each call of it ({})", in_seconds(options.settings.timeout)),
      into(options.settings.timeout, parse_duration));
  add_format_flag(command, options.format);
}

}  // namespace npuward
