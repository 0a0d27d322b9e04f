#include <fmt/format.h>

#include <thread>

#include "cli/cluster.h"
#include "cli/commands.h"
#include "cli/report.h"
#include "recovery/controller/fleet.h"

namespace npuward {
namespace {

constexpr auto fence_poll_interval = 200ms;

struct Options : ClusterOptions {
  HoldNode hold;
  LabelNode labels;
  std::optional<LogicId> chip;
  bool host = false;
  bool run_command = false;
  bool force = false;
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

std::string describe_risk(const NodeView& node, bool run_command) {
  const std::string jobs = node.jobs.empty() ? "no job" : fmt::format("{}", fmt::join(node.jobs, ", "));
  if (run_command)
    return fmt::format("this runs the fence command, which ends everything on {} ({})", node.name, jobs);
  return fmt::format(
      "this vouches that nothing runs on {} ({}). If something does, two copies of a job could write the "
      "same "
      "checkpoint, so power it off first, or use --run-command",
      node.name, jobs);
}

// The command can take longer than the controller may take to answer.
Done await_fence(Cluster& cluster, const std::string& name) {
  cluster.outlast_restarts();
  for (;; std::this_thread::sleep_for(fence_poll_interval)) {
    const NodeView node = cluster.find_node(name);
    if (node.reason.ends_with(controller::fence_is_running)) continue;
    if (node.fence) return {name + " is fenced"};
    throw CommandError{exit_failure,
                       fmt::format("{} is not fenced: {}", name,
                                   node.state == NodeState::unknown ? node.reason : "it is back")};
  }
}

int fence(const Options& options) {
  Cluster cluster(options);
  const std::string& node = options.hold.node;
  if (!options.force) {
    throw CommandError{exit_usage, describe_risk(cluster.find_node(node), options.run_command) +
                                       ". Add --force to go ahead."};
  }
  const Done done = cluster.ask(FenceNode{node, options.hold.reason, options.run_command});
  report_done(options.format, options.run_command ? await_fence(cluster, node) : done);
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
  Command& node = root.subcommand("node", "Take a node out of service, put it back, fence it or label it");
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
  {
    Command& command = node.subcommand("fence", "Declare a silent node dead, so that its jobs move");
    Options& options = add_verb(command, fence);
    command.toggle("--run-command", "Make sure of it first, with the controller's fence command",
                   options.run_command);
    command.option("--reason", "TEXT", "Shown beside the node, and in incidents", into(options.hold.reason));
    command.toggle("--force", "Go ahead. Without it, only the risk is told", options.force);
  }
  Command& command = node.subcommand("release", "Lift a cordon, a drain or a reservation");
  Options& options = add_verb(command, release);
  command.option("--chip", "N", "Instead, return this isolated chip to service",
                 into(options.chip, parse_chip));
  command.toggle("--host", "Instead, lift what the agent holds against the host", options.host);
}

}  // namespace npuward
