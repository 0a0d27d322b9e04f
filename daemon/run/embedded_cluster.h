#pragma once

#include <functional>

#include "config/settings.h"
#include "recovery/api.h"

namespace npuward {

struct RunObserver {
  std::function<void(const JobEvent&)> on_event;
  std::function<void(const NodeHealth&)> on_health;
  std::function<void(const JobDetail&)> on_description;  // If set: a few times a second.
};

struct RunOutcome {
  JobDetail job;
  int signal = 0;  // The one that made us cancel it.
};

// Runs one job to its end, under a controller and an agent inside this process. A first SIGINT or SIGTERM
// stops it gracefully, and a second SIGINT at once.
Result<RunOutcome> run_embedded(JobSpec spec, const ProbeSettings& probe, const RunObserver& observer);

}  // namespace npuward
