#pragma once

#include "config/settings.h"

namespace npuward {

// Runs until SIGTERM or SIGINT, which leave training running.
Result<> run_controller(ControllerSettings settings);

}  // namespace npuward
