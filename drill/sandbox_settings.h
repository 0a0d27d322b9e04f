#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "config/result.h"

namespace npuward {

// Keys and settings for the controller, each node and the caller. cli.yaml comes last, and so marks a whole
// set.
Result<> write_sandbox_settings(const std::filesystem::path& directory,
                                const std::vector<std::string>& nodes);

}  // namespace npuward
