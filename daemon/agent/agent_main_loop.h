#pragma once

#include "config/settings.h"

namespace npuward {

// Runs until SIGTERM or SIGINT, which leave training running. SIGHUP reads `file` again.
Result<> run_agent(const AgentSettings& settings, const std::filesystem::path& file);

}  // namespace npuward
