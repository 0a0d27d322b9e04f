#pragma once

#include "config/time.h"
#include "daemon/io/process.h"

namespace npuward {

// Runs a program to its end, and gives what it printed. If it fails, so does this, with its complaint.
// It blocks, so it is for worker threads.
Result<std::string> capture(SpawnOptions options, Duration timeout);

}  // namespace npuward
