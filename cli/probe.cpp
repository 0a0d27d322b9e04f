#include <fmt/core.h>

#include "cli/commands.h"
#include "cli/node_page.h"
#include "daemon/agent/survey.h"

namespace npuward {
namespace {

struct Options {
  std::optional<std::string> npu_smi;
  std::optional<Duration> timeout;
  std::string config;
  Format format = Format::table;
};

void fill(Page& page, const NodeHealth& health) {
  page.fields({{"State", state_cell(health.state)}, {"Reason", health.reason}, {"Try", health.hint}});
  if (!health.chips.empty()) {
    page.blank_line();
    add_chips(page, health.chips);
  }
  if (health.faults.empty()) return;
  page.heading("Faults of the whole node");
  for (const Fault& fault : health.faults) page.paragraph(describe_fault(fault), 2);
}

int probe(const Options& options) {
  AgentSettings settings;
  if (!options.config.empty()) settings = or_exit(exit_usage, load_agent_settings(options.config));
  settings.probe.npu_smi = options.npu_smi.value_or(settings.probe.npu_smi);
  settings.probe.timeout = options.timeout.value_or(settings.probe.timeout);
  const NodeHealth health = survey_once(settings.probe, settings.health);
  report(options.format, health, fill);
  return static_cast<int>(health.state);
}

}  // namespace

void add_probe(Command& root) {
  Command& command = root.subcommand(
      "probe", "Read this node's chips; exit 0 Healthy, 1 SubHealthy, 2 Unhealthy, 3 Unknown");
  Options& options = command.runs(probe);
  command.option(
      "--npu-smi", "PATH", "The tool to run (npu-smi)",
      into(options.npu_smi, [](const std::string& typed) -> Result<std::string> { return typed; }));
  command.option(
      "--timeout", "SECONDS",
      fmt::format("The time allowed for each call of it ({})", in_seconds(ProbeSettings{}.timeout)),
      into(options.timeout, parse_duration));
  command.option("--config", "FILE",
                 "An agent's settings: use its levels, and check its ports, disks and scripts too",
                 into(options.config));
  add_format_flag(command, options.format);
}

}  // namespace npuward
