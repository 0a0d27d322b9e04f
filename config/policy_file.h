#pragma once

#include <filesystem>
#include <optional>

#include "config/job_spec.h"
#include "config/settings.h"

namespace npuward {

// All that steers a job's recovery.
struct Policies {
  JobPolicy job;
  BreakerSettings breaker;
  bool observe = false;
};

// The CLI's own settings, which name a controller and hold no policy.
bool names_a_controller(const std::filesystem::path& file);

// `usual`, with what the file changes. It is a job file, the controller's settings, or just some of a job's
// labels.
Result<Policies> load_policy_file(const std::filesystem::path& file, Policies usual);

}  // namespace npuward
