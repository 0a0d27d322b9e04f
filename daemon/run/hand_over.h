#pragma once

#include "config/job_spec.h"

namespace npuward {

// Has the replica's launcher run the ranks, with our output, and gives the status to exit with.
// SIGINT and SIGTERM stop the replica, as do the signals given.
Result<int> hand_over(const std::string& launcher_address, const RankCommand& ranks,
                      std::vector<int> stopping_signals);

}  // namespace npuward
