#include <fmt/core.h>
#include <unistd.h>

#include <iostream>

#include "cli/cluster.h"
#include "cli/commands.h"
#include "cli/report.h"
#include "health/catalog.h"

namespace npuward {
namespace {

struct Options : ClusterOptions {
  InjectDrill drill;
  bool confirmed = false;
  Format format = Format::table;
};

void confirm(const InjectDrill& drill) {
  const auto fault = look_up_fault(drill.code);
  const std::string effect =
      fmt::format("chip {} of {} will show {} ({}) for {}, and a real job on it will be treated accordingly",
                  static_cast<int>(drill.chip), drill.node, drill.code,
                  fault ? name_of(fault->level) : "not in the catalog", format_duration(drill.lasts));
  if (::isatty(STDIN_FILENO) == 0) throw CommandError{exit_usage, effect + ". Add --yes to go ahead."};
  print_warnings({effect});
  std::cerr << "Go ahead? [y/N] ";
  std::string answer;
  std::getline(std::cin, answer);
  if (!same_word(answer, "y") && !same_word(answer, "yes"))
    throw CommandError{exit_failure, "nothing was injected"};
}

int inject(const Options& options) {
  if (options.drill.lasts <= 0s) throw CommandError{exit_usage, "--for must be above zero"};
  Cluster cluster(options);
  if (cluster.settings().confirm_drills && !options.confirmed) confirm(options.drill);
  report_done(options.format, cluster.ask(options.drill));
  return 0;
}

}  // namespace

void add_drill(Command& root) {
  Command& command = root.subcommand("drill", "Rehearse a fault")
                         .subcommand("inject", "Give a chip a fault that is marked as a drill and expires");
  Options& options = command.runs(inject);
  command.argument("NODE", "The node", into(options.drill.node));
  command.required_option("--chip", "N", "The chip's logic id", into(options.drill.chip, parse_chip));
  command.required_option("--code", "HEX", "The fault code, such as 80E20207",
                          into(options.drill.code, parse_fault_code));
  command.option("--for", "DURATION",
                 fmt::format("How long it lasts ({})", format_duration(options.drill.lasts)),
                 into(options.drill.lasts, parse_duration));
  command.toggle("-y,--yes", "Do not ask first", options.confirmed);
  add_format_flag(command, options.format);
  add_config_flag(command, options);
}

}  // namespace npuward
