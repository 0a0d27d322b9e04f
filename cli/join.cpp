#include <fmt/core.h>

#include <iostream>

#include "cli/cluster.h"
#include "cli/commands.h"
#include "cli/report.h"
#include "cli/settings_draft.h"
#include "daemon/wire/enrolment.h"

namespace npuward {
namespace {

struct Options : ClusterOptions {
  std::string token;
  std::string name;
  std::string address;
  Format format = Format::table;
};

std::string enrol_and_commit(const Token& token, SettingsDraft& draft, const ControllerLink& link,
                             const std::string& node) {
  draft.require_controller(link, token.controller_key);
  const auto enrolled = enrol(token, link, node);
  if (!enrolled)
    throw CommandError{enrolled.error().was_answered ? exit_failure : exit_unreachable,
                       enrolled.error().reason};
  draft.commit();
  return *enrolled;
}

std::string join_as_user(const Options& options, const Token& token) {
  if (!options.name.empty() || !options.address.empty())
    throw CommandError{exit_usage, "--name and --address are for nodes, and this token is for a user"};
  const std::filesystem::path file = config_path(options);
  SettingsDraft draft(file);
  draft.add_link(token.endpoint, token.controller_key);
  return fmt::format("{}, and {} is ready",
                     enrol_and_commit(token, draft, draft.load(load_cli_settings).link, ""), file.string());
}

std::string join_as_node(const Options& options, const Token& token) {
  const std::string file = options.config.empty() ? std::string(usual_agent_settings) : options.config;
  SettingsDraft draft(file);
  draft.add_text("node", options.name.empty() ? host_name() : options.name);
  if (!options.address.empty()) draft.add_text("address", options.address);
  // A name that is made up leads no other node here.
  if (options.address.empty() && !options.name.empty() && !draft.had("node"))
    draft.add_text("address", host_name());
  draft.add_link(token.endpoint, token.controller_key);
  const AgentSettings settings = draft.load(load_agent_settings);
  for (const auto& [typed, kept] :
       {std::pair(options.name, settings.node), {options.address, settings.address}}) {
    if (!typed.empty() && typed != kept)
      throw CommandError{exit_usage, fmt::format("{} says {}, not {}; change it there", file, kept, typed)};
  }
  return fmt::format("{}, and {} is ready. Start the agent, or restart it.",
                     enrol_and_commit(token, draft, settings.link, settings.node), file);
}

int join(const Options& options) {
  std::string typed = options.token;
  if (typed == "-") std::getline(std::cin, typed);
  const Token token = or_exit(exit_usage, parse_token(typed));
  report_done(options.format,
              {token.is_for_user ? join_as_user(options, token) : join_as_node(options, token)});
  return 0;
}

}  // namespace

void add_join(Command& root) {
  Command& command = root.subcommand("join", "Enrol this node, or yourself, with a token from an operator");
  Options& options = command.runs(join);
  command.argument("TOKEN", "From `token create` or `user add`; - reads it from standard input",
                   into(options.token));
  command.option("--name", "NODE", "The node's name (the host name)", into(options.name));
  command.option("--address", "HOST", "Where other nodes' ranks reach this one (the host name)",
                 into(options.address));
  command.option(
      "--config", "FILE",
      fmt::format("The settings to write ({}; for a user, ~/.config/npuward/cli.yaml)", usual_agent_settings),
      into(options.config));
  add_format_flag(command, options.format);
}

}  // namespace npuward
