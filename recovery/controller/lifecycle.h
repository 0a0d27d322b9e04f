#pragma once

#include "recovery/controller/advisories.h"

namespace npuward::controller {

// Takes the job through as many phases as what is known allows.
void advance(Job& job, SlowRanks& slow);

void cancel(Job& job, const std::string& by, bool force);

}  // namespace npuward::controller
