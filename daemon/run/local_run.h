#pragma once

// `npuward run` with no cluster. Each node has an agent inside this process, and the first a controller too.

#include <functional>

#include "config/run_flags.h"
#include "recovery/api.h"

namespace npuward {

struct RunPlan {
  JobSpec spec;  // With this node's ranks, and one replica.
  std::vector<int> chips;
  ProbeSettings probe;
  std::optional<Gathering> gathering;  // Absent on a single node.
  std::vector<int> user_signals;       // They stop it as SIGTERM does.
};

struct RunObserver {
  std::function<void(const std::string&)> on_news;
  std::function<void(const JobEvent&)> on_event;
  std::function<void(const NodeHealth&)> on_health;
  std::function<void(const JobDetail&)> on_description;  // If set: a few times a second.
};

struct RunOutcome {
  JobDetail job;
  int signal = 0;  // The one that made us cancel it.
};

// Runs the job to its end. A first SIGINT or SIGTERM stops it gracefully, and a second SIGINT at once.
Result<RunOutcome> run_locally(RunPlan plan, const RunObserver& observer);

}  // namespace npuward
