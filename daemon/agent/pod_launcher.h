#pragma once

#include <sys/types.h>

#include "daemon/agent/launcher_start.h"

namespace npuward {

// A pod's launcher is started by the kubelet. This records the one that has called, if it is in the order's
// pod.
Result<StartedLauncher> claim_pod_launcher(const LauncherSite& site, const InstanceOrder& order,
                                           pid_t keeper_pid, uid_t uid);

}  // namespace npuward
