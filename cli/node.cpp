#include "cli/cluster.h"
#include "cli/commands.h"
#include "cli/report.h"

namespace npuward {
namespace {

struct Options : ClusterOptions {
  HoldNode hold;
  std::optional<LogicId> chip;
  bool host = false;
  Format format = Format::table;
};

int hold_node(const Options& options) {
  report_done(options.format, Cluster(options).ask(options.hold));
  return 0;
}

int release(const Options& options) {
  if (options.chip && options.host) throw CommandError{exit_usage, "--chip and --host exclude each other"};
  Cluster cluster(options);
  const std::string& node = options.hold.node;
  report_done(options.format, options.chip || options.host ? cluster.ask(ReleaseIsolation{node, options.chip})
                                                           : cluster.ask(ReleaseNode{node}));
  return 0;
}

Options& add_verb(Command& command, int (*run)(const Options&)) {
  Options& options = command.runs(run);
  command.argument("NODE", "The node", into(options.hold.node));
  add_format_flag(command, options.format);
  add_config_flag(command, options);
  return options;
}

}  // namespace

void add_node(Command& root) {
  Command& node = root.subcommand("node", "Take a node out of service, or put it back");
  for (const auto& [kind, summary] :
       {std::pair(HoldKind::cordon, "Give it no new job"),
        std::pair(HoldKind::drain, "Give it no new job, and have its jobs save and move")}) {
    Command& command = node.subcommand(std::string(name_of(kind)), summary);
    Options& options = add_verb(command, hold_node);
    options.hold.kind = kind;
    command.option("--reason", "TEXT", "Shown beside the node", into(options.hold.reason));
  }
  Command& command = node.subcommand("release", "Lift a cordon or a drain");
  Options& options = add_verb(command, release);
  command.option("--chip", "N", "Instead, return this isolated chip to service",
                 into(options.chip, parse_chip));
  command.toggle("--host", "Instead, lift what the agent holds against the host", options.host);
}

}  // namespace npuward
