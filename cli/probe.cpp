#include <fmt/core.h>

#include "cli/commands.h"
#include "cli/node_page.h"
#include "daemon/agent/prober.h"

namespace npuward {
namespace {

struct Options {
  ProbeSettings settings;
  Format format = Format::table;
};

void fill(Page& page, const NodeHealth& health) {
  page.fields({{"State", state_cell(health.state)}, {"Reason", health.reason}, {"Try", health.hint}});
  if (health.chips.empty()) return;
  page.blank_line();
  add_chips(page, health.chips);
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
