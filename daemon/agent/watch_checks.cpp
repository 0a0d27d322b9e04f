#include "daemon/agent/poll.h"
#include "daemon/agent/sources.h"
#include "daemon/io/process.h"

namespace npuward {

std::string sensor_program() { return program_directory() / "npuward-sensor"; }

Subscription watch_checks(const SourceContext& context) {
  auto polls = std::make_shared<std::list<Poll>>();
  const auto add = [&](const auto& check, const std::string& program,
                       const std::vector<std::string>& arguments) {
    polls->emplace_back(context, program, check.interval, check.timeout,
                        [&context, check, arguments](Poll& poll) {
                          poll.ask(arguments, [&context, check](const ToolOutcome& outcome) {
                            context.tell(judge_check(check, outcome));
                          });
                        });
  };
  for (const DiskCheck& disk : context.settings.host.disks) add(disk, sensor_program(), {"disk", disk.path});
  for (const ScriptCheck& script : context.settings.host.checks) {
    add(script, shell, shell_arguments(context.settings.directory, script.command));
  }
  return polls;
}

}  // namespace npuward
