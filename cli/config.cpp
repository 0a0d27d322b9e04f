#include <fmt/core.h>

#include "cli/commands.h"
#include "cli/report.h"
#include "config/settings.h"
#include "config/yaml_file.h"

namespace npuward {
namespace {

enum class Kind { agent, controller, cli, fault_codes, fault_customization };
NPUWARD_NAMES(Kind, "agent", "controller", "cli", "faultCode", "faultCustomization")

struct Options {
  std::string file;
  std::optional<Kind> kind;
  Format format = Format::table;
};

Kind kind_of(const Field& root) {
  if (root["FaultFrequency"] || root["FaultDuration"] || root["GraceTolerance"])
    return Kind::fault_customization;
  if (root["project"] || root["confirmDrills"]) return Kind::cli;
  if (root["controller"] || root["probe"] || root["node"]) return Kind::agent;
  for (const Field& entry : root.entries()) {
    if (in_lower_case(entry.key()).ends_with("codes")) return Kind::fault_codes;
  }
  return Kind::controller;
}

Result<> load(Kind kind, const std::string& file) {
  const auto drop = [](const auto& /*settings*/) {};
  if (kind == Kind::agent) return load_agent_settings(file).map(drop);
  if (kind == Kind::controller) return load_controller_settings(file).map(drop);
  if (kind == Kind::cli) return load_cli_settings(file).map(drop);
  FaultRules rules;
  const auto read = kind == Kind::fault_codes ? read_fault_codes : read_fault_customization;
  return read_settings_file(file, [&](const Field& root) { read(root, rules); });
}

int check(const Options& options) {
  std::optional<Kind> kind = options.kind;
  if (!kind) {
    or_exit(exit_usage,
            read_yaml_file(options.file, [&](const auto& documents) { kind = kind_of(documents.front()); }));
  }
  or_exit(exit_usage, load(*kind, options.file));
  report_done(options.format, {fmt::format("{} is a valid {} file", options.file, name_of(*kind))});
  return 0;
}

}  // namespace

void add_config(Command& root) {
  Command& command = root.subcommand("config", "Work with settings files")
                         .subcommand("check", "Check a settings or fault-rule file, with no service running");
  Options& options = command.runs(check);
  command.argument("FILE", "An agent's file is checked with the fault-rule files that it names",
                   into(options.file));
  command.option("--as", "KIND",
                 "agent, controller, cli, faultCode or faultCustomization (told from its keys)",
                 into(options.kind, parse_name<Kind>));
  add_format_flag(command, options.format);
}

}  // namespace npuward
