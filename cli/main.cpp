#include <exception>
#include <filesystem>

#include "cli/commands.h"
#include "cli/completion.h"
#include "cli/run.h"
#include "cli/terminal.h"
#include "cli/verbosity.h"

namespace npuward {
namespace {

int execute(const std::vector<std::string>& arguments) {
  if (!arguments.empty() && arguments.front() == "run")
    return run_command({arguments.begin() + 1, arguments.end()});
  Command root("npuward", "Keeps distributed training alive on Ascend NPU nodes.");
  root.subcommand("run", "Start a training script as torchrun does, and keep it running");
  for (const auto add :
       {add_probe,      add_explain,      add_validate, add_submit,         add_wait,       add_logs,
        add_cancel,     add_jobs,         add_nodes,    add_describe,       add_events,     add_project,
        add_secret,     add_set,          add_node,     add_fault_commands, add_breaker,    add_drill,
        add_replay,     add_audit,        add_backup,   add_sandbox,        add_init,       add_join,
        add_keys,       add_keygen,       add_config,   add_config_project, add_completion, add_agent,
        add_controller, add_copy_programs}) {
    add(root);
  }
  if (arguments.empty() || arguments.front() != completion_request) return root.execute(arguments);
  set_verbosity(Verbosity::quiet);
  for (const std::string& word : completions(root, {arguments.begin() + 1, arguments.end()}))
    print_text(without_controls(word, "\t") + '\n');
  return 0;
}

}  // namespace
}  // namespace npuward

int main(int count, char** arguments) {
  try {
    if (std::filesystem::path(arguments[0]).filename() == "torchrun")
      return npuward::torchrun_shim({arguments + 1, arguments + count});
    return npuward::execute({arguments + 1, arguments + count});
  } catch (const npuward::CommandError& error) {
    npuward::print_error(error.reason);
    return error.status;
  } catch (const std::exception& error) {
    npuward::print_error(error.what());
    return npuward::exit_failure;
  }
}
