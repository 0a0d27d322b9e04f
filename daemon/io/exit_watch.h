#pragma once

#include <sys/types.h>

#include "daemon/io/fd.h"

namespace npuward {

// For kernels without pidfd: a descriptor that becomes readable once the process has exited. It costs a
// thread, which learns of a child's exit at once, and of another's within 20 ms.
Result<Fd> watch_exit(pid_t pid, long start_ticks);

}  // namespace npuward
