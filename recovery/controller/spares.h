#pragma once

// Changes made while the job trains: subHealthyStrategy, growing back, and keeping standbys warm.

#include "recovery/controller/troubles.h"

namespace npuward::controller {

void tend_spares(Job& job, const std::vector<Trouble>& troubles);
void continue_pausing(Job& job);

}  // namespace npuward::controller
