#include "daemon/agent/pod_launcher.h"

#include <sys/stat.h>

#include "daemon/agent/pod_stopper.h"
#include "daemon/io/files.h"
#include "daemon/wire/codec.h"
#include "daemon/wire/envelopes.h"

namespace npuward {

Result<StartedLauncher> claim_pod_launcher(const LauncherSite& site, const InstanceOrder& order,
                                           pid_t keeper_pid, uid_t uid) {
  if (!is_instance_id(order.instance)) return fail("the instance id is malformed");
  if (keeper_pid == 0) return fail("it has ended");
  auto keeper = Process::open(keeper_pid);
  if (!keeper) return fail(keeper.error());
  // It is the keeper that gets our signals, so that is the one to check.
  if (container_of(keeper->pid(), order.launch.pod_uid).empty())
    return fail("it is not in that instance's pod");

  const auto folder = site.state_directory / "instances" / order.instance;
  ::mkdir(folder.c_str(), 0755);
  const LauncherRecord record{order.job, order.launch.chips, uid, boot_id(), order.job_name};
  return replace_file(folder / "launcher.json", encode_text(record), 0644, Durability::none)
      .and_then([&] { return record_process(folder / "pid", *keeper); })
      .map([&] {
        return StartedLauncher{std::move(*keeper), uid};
      });
}

}  // namespace npuward
