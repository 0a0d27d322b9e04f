#include "daemon/agent/replica_unit.h"

#include <boost/algorithm/string/replace.hpp>

#include "daemon/io/capture.h"
#include "health/text.h"

namespace npuward {
namespace {

constexpr Duration systemd_timeout = 30s;
// The launcher keeps the grace period itself; systemd's deadline is for a launcher that fails to.
constexpr Duration stop_margin = 15s;

}  // namespace

// The other settings are in npuward-replica-.service.d, where an administrator can override them.
Result<Process> start_unit(const ReplicaUnit& unit) {
  const std::string name = "npuward-replica-" + unit.instance + ".service";
  std::vector<std::string> command{
      "systemd-run",
      "--quiet",
      "--collect",
      "--unit=" + name,
      "--slice=" + unit.slice,
      "--description=npuward replica of " + unit.job_name,
      "--property=KillMode=mixed",
      "--property=TimeoutStopSec=" + std::to_string((unit.grace_period + stop_margin) / 1s)};
  if (!unit.user.empty()) command.push_back("--uid=" + unit.user);
  if (!unit.output.empty()) command.push_back("--property=StandardOutput=file:" + unit.output.string());
  for (const auto& [variable, value] : unit.environment)
    command.push_back("--setenv=" + variable + '=' + value);
  command.emplace_back("--");
  for (const std::string& argument : unit.command)
    command.push_back(boost::replace_all_copy(argument, "$", "$$"));

  const auto main_pid = capture({command}, systemd_timeout).and_then([&](const std::string&) {
    return capture({{"systemctl", "show", "--property=MainPID", "--value", name}}, systemd_timeout);
  });
  if (!main_pid) return fail("systemd did not start its launcher: " + main_pid.error());
  auto process = Process::open(text::number(*main_pid).value_or(0));
  if (!process) return fail("its launcher ended at once; see `journalctl -u " + name + "`");
  return process;
}

}  // namespace npuward
