#pragma once

#include "config/settings.h"
#include "health/verdict.h"

namespace npuward {

// The verdict of an agent that had just started with no memory, and had asked each source that it polls once.
NodeHealth survey_once(const ProbeSettings& probe, HealthSettings settings);

}  // namespace npuward
