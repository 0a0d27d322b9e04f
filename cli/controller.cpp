#include "cli/commands.h"
#include "daemon/controller/controller_main_loop.h"

namespace npuward {
namespace {

struct Options {
  std::string config{usual_controller_settings};
};

int serve(const Options& options) {
  or_exit(exit_failure, run_controller(or_exit(exit_usage, load_controller_settings(options.config))));
  return 0;
}

}  // namespace

void add_controller(Command& root) {
  Command& command = root.subcommand("controller", "Place jobs and coordinate their recovery");
  Options& options = command.runs(serve);
  command.option("--config", "FILE", "Its settings (" + options.config + ")", into(options.config));
}

}  // namespace npuward
