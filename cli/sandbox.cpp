#include "drill/sandbox.h"

#include <fmt/format.h>

#include <algorithm>

#include "cli/commands.h"
#include "cli/report.h"
#include "drill/simulated_npus.h"
#include "health/catalog.h"

namespace npuward {
namespace {

struct Options {
  std::string directory;
  SandboxWish wish;
  std::string node;
  std::optional<LogicId> chip;
  std::string code;
  Format format = Format::table;
};

int up(const Options& options) {
  const Sandbox sandbox = or_exit(exit_usage, Sandbox::open_or_create(options.directory, options.wish));
  const SandboxView view = or_exit(exit_failure, sandbox.up());
  report(options.format, view, [&](Page& page, const SandboxView&) {
    if (is_quiet()) return page.paragraph(view.config);
    page.paragraph(
        fmt::format("The sandbox is up. Nodes: {}. Simulated NPUs on each: {}.", view.nodes, view.chips));
    if (view.started.empty()) page.paragraph("Everything was running already.");
    if (!view.started.empty() && std::ssize(view.started) <= view.nodes)
      page.paragraph(fmt::format("Restarted: {}.", fmt::join(view.started, ", ")));
    page.blank_line();
    page.paragraph(fmt::format("export NPUWARD_CONFIG={0}\n"
                               "npuward nodes\n"
                               "npuward submit JOB.yaml\n"
                               "npuward sandbox fault {1} node-1 --chip 0 --code 80E20207\n"
                               "npuward sandbox down {1}",
                               shell_word(view.config), shell_word(options.directory)),
                   2);
  });
  return 0;
}

int down(const Options& options) {
  const Sandbox sandbox = or_exit(exit_usage, Sandbox::open(options.directory));
  or_exit(exit_failure, sandbox.down());
  report_done(options.format,
              {.message = "The sandbox is down. Its history and logs remain in " + options.directory});
  return 0;
}

std::filesystem::path node_directory(const Options& options) {
  return or_exit(exit_usage,
                 or_exit(exit_usage, Sandbox::open(options.directory)).node_directory(options.node));
}

int fault(const Options& options) {
  const LogicId chip = options.chip.value();
  or_exit(exit_usage, show_simulated_fault(node_directory(options), chip, options.code));
  report_done(options.format, {.message = fmt::format("npu-smi on {} now shows {} on chip {}.", options.node,
                                                      options.code, static_cast<int>(chip))});
  return 0;
}

int clear(const Options& options) {
  or_exit(exit_usage, clear_simulated_faults(node_directory(options), options.chip));
  const std::string chip = options.chip ? fmt::format(" on chip {}", static_cast<int>(*options.chip)) : "";
  report_done(options.format,
              {.message = fmt::format("npu-smi on {} now shows no fault{}.", options.node, chip)});
  return 0;
}

Options& runs_on_directory(Command& command, int (*run)(const Options&)) {
  Options& options = command.runs(run);
  command.argument("DIR", "The sandbox's folder", into(options.directory));
  add_format_flag(command, options.format);
  return options;
}

}  // namespace

void add_sandbox(Command& root) {
  Command& sandbox = root.subcommand("sandbox", "Run a cluster with simulated NPUs on this machine");
  {
    Command& command = sandbox.subcommand("up", "Start a sandbox, or restart what has died in one");
    SandboxWish& wish = runs_on_directory(command, up).wish;
    command.option("--nodes", "N", fmt::format("How many nodes ({})", Sandbox::default_nodes),
                   into(wish.nodes, 1, Sandbox::most_nodes));
    command.option("--chips", "M", fmt::format("How many NPUs on each ({})", Sandbox::default_chips),
                   into(wish.chips, 1, most_npus_per_replica));
  }
  runs_on_directory(sandbox.subcommand("down", "Stop a sandbox and kill its jobs"), down);
  {
    Command& command = sandbox.subcommand("fault", "Make a node's npu-smi show a fault");
    Options& options = runs_on_directory(command, fault);
    command.argument("NODE", "The node", into(options.node));
    command.required_option("--chip", "N", "The chip's logic id", into(options.chip, parse_chip));
    command.required_option("--code", "HEX", "The fault code, such as 80E20207",
                            into(options.code, parse_fault_code));
  }
  {
    Command& command = sandbox.subcommand("clear", "Make a node's npu-smi show healthy chips again");
    Options& options = runs_on_directory(command, clear);
    command.argument("NODE", "The node", into(options.node));
    command.option("--chip", "N", "Only this chip", into(options.chip, parse_chip));
  }
}

}  // namespace npuward
