#pragma once

#include <sys/socket.h>

#include "daemon/agent/launcher_start.h"

namespace npuward {

// A pod's launcher is started by the kubelet. This records the one that has called, if it is in the order's
// pod.
Result<StartedLauncher> claim_pod_launcher(const LauncherSite& site, const InstanceOrder& order,
                                           const ucred& caller);

}  // namespace npuward
