#pragma once

#include "daemon/io/process.h"
#include "recovery/launcher/events.h"

namespace npuward {

// Checks the job's inputs, creates its outputs, and gives the command's arguments, environment and directory.
Result<SpawnOptions> prepare_command(const launcher::StartCommand& start,
                                     const std::filesystem::path& instance_directory,
                                     const std::string& hand_over_address);

}  // namespace npuward
