#pragma once

// What an operator should hear about before it costs anything.

#include "recovery/controller/job.h"

namespace npuward::controller {

void warn_of_missing_handlers(Job& job);

// Records how each rank took its SIGTERM, and warns if the grace period is too tight.
void review_stops(Job& job);

// Empty if the grace period leaves room for the slowest save seen.
std::string grace_warning(Duration grace_period, Duration slowest_save);

// Since when each rank has been slow. Not worth storing: a restarted controller only counts again.
using SlowRanks = std::map<int, Time>;
void watch_stragglers(Job& job, SlowRanks& slow);

}  // namespace npuward::controller
