#include "cli/commands.h"
#include "daemon/agent/agent_main_loop.h"

namespace npuward {
namespace {

struct Options {
  std::string config{usual_agent_settings};
};

int serve(const Options& options) {
  or_exit(exit_failure, run_agent(or_exit(exit_usage, load_agent_settings(options.config)), options.config));
  return 0;
}

}  // namespace

void add_agent(Command& root) {
  Command& command =
      root.subcommand("agent", "Watch this node's chips and carry out the controller's orders");
  Options& options = command.runs(serve);
  command.option("--config", "FILE", "Its settings (" + options.config + ")", into(options.config));
}

}  // namespace npuward
