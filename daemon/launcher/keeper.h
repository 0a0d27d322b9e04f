#pragma once

#include <functional>

namespace npuward {

// Runs `launcher` in a child process and outlives it, so that if either is killed the other ends the
// replica's processes. Returns only when all are gone. SIGHUP ends them at once; SIGTERM is passed on.
int keep(const std::function<int()>& launcher);

}  // namespace npuward
