#pragma once

#include <string>
#include <vector>

#include "config/job_spec.h"

namespace npuward {

// Makes the trainer library importable.
void add_library_path(Environment& environment);

// The command line that runs one of the programs in python/npuward/_boot.
std::vector<std::string> boot_command(const std::string& python, const std::string& program);

}  // namespace npuward
