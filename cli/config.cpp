#include <fmt/core.h>

#include <algorithm>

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

Kind kind_of(const Field& root, const std::string& file) {
  const auto has_any = [&](std::initializer_list<std::string_view> keys) {
    return std::ranges::any_of(keys, [&](std::string_view key) { return static_cast<bool>(root[key]); });
  };
  if (has_any({"FaultFrequency", "FaultDuration", "GraceTolerance"})) return Kind::fault_customization;
  if (has_any({"project", "confirmDrills"})) return Kind::cli;
  if (has_any({"controller", "tokenFile", "probe", "node", "events", "network", "trends", "host", "reset",
               "validation"}))
    return Kind::agent;
  if (has_any({"keyFile", "listen", "nodes", "users", "cluster", "breaker"})) return Kind::controller;
  for (const Field& entry : root.entries()) {
    if (in_lower_case(entry.key()).ends_with("codes")) return Kind::fault_codes;
  }
  const auto by_name = parse_name<Kind>(std::filesystem::path(file).stem().string());
  if (!by_name) root.reject("its keys do not tell what kind of file this is; say so with --as");
  return *by_name;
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
    or_exit(exit_usage, read_yaml_file(options.file, [&](const auto& documents) {
              kind = kind_of(documents.front(), options.file);
            }));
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
