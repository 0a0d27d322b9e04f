#include "cli/cluster.h"
#include "cli/commands.h"
#include "cli/report.h"

namespace npuward {
namespace {

struct Options : ClusterOptions {
  HoldNode hold;
  LabelNode labels;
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

int label(const Options& options) {
  LabelNode change = options.labels;
  if (change.set.empty() && change.remove.empty())
    throw CommandError{exit_usage, "give KEY=VALUE to set a label, or KEY- to take one away"};
  change.node = options.hold.node;
  report_done(options.format, Cluster(options).ask(change));
  return 0;
}

Setter into_labels(LabelNode& change) {
  return [&change](const std::string& typed) -> Result<> {
    const auto equals = typed.find('=');
    if (equals != std::string::npos && equals > 0) {
      change.set[typed.substr(0, equals)] = typed.substr(equals + 1);
    } else if (typed.size() > 1 && typed.ends_with('-')) {
      change.remove.push_back(typed.substr(0, typed.size() - 1));
    } else {
      return fail(in_quotes(typed) + " is neither KEY=VALUE nor KEY-");
    }
    return {};
  };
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
  Command& node = root.subcommand("node", "Take a node out of service, put it back, or label it");
  for (const auto& [kind, summary] :
       {std::pair(HoldKind::cordon, "Give it no new job"),
        std::pair(HoldKind::drain, "Give it no new job, and have its jobs save and move"),
        std::pair(HoldKind::reserve, "Keep it as a spare, for jobs that must move")}) {
    Command& command = node.subcommand(std::string(name_of(kind)), summary);
    Options& options = add_verb(command, hold_node);
    options.hold.kind = kind;
    command.option("--reason", "TEXT", "Shown beside the node", into(options.hold.reason));
  }
  {
    Command& command = node.subcommand("label", "Set or remove the labels that node selectors match");
    LabelNode& change = add_verb(command, label).labels;
    command.repeated("LABEL", "", "KEY=VALUE sets one, and KEY- takes one away", into_labels(change));
  }
  Command& command = node.subcommand("release", "Lift a cordon, a drain or a reservation");
  Options& options = add_verb(command, release);
  command.option("--chip", "N", "Instead, return this isolated chip to service",
                 into(options.chip, parse_chip));
  command.toggle("--host", "Instead, lift what the agent holds against the host", options.host);
}

}  // namespace npuward
