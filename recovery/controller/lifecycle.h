#pragma once

#include "recovery/controller/advisories.h"

namespace npuward::controller {

// Takes the job through as many phases as what is known allows.
void advance(Job& job, SlowRanks& slow);

}  // namespace npuward::controller
