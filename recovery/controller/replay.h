#pragma once

#include "config/policy_file.h"
#include "recovery/controller/recording.h"

namespace npuward::controller {

struct Moment {
  Duration seconds{};  // Since the recording began.
  std::vector<std::string> decisions;
  NPUWARD_RECORD(Moment, seconds, decisions)
};

struct Difference {
  Duration seconds{};
  std::vector<std::string> recorded;
  std::vector<std::string> replayed;
  NPUWARD_RECORD(Difference, seconds, recorded, replayed)
};

struct Replay {
  std::string project;
  std::string job;
  int incident = 0;
  std::string cause;
  std::vector<Moment>
      same;  // Up to the first difference. Later inputs answered decisions that were not made.
  std::optional<Difference> difference;
  bool cut_short = false;
  NPUWARD_RECORD(Replay, project, job, incident, cause, same, difference, cut_short)
};

// Those that applied. An error if the recording has no beginning.
Result<Policies> policies_of(const Recording& recording);
// Runs the recorded inputs through the controller's own decisions.
Replay replay(const Recording& recording, const Policies& policies);

}  // namespace npuward::controller
