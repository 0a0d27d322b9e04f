#pragma once

#include <vector>

#include "health/error_codes.h"
#include "health/verdict.h"

namespace npuward {

// The faults of a chip with this health and these codes. Each code is classified, so that none hides another.
std::vector<Fault> classify(Severity severity, const std::vector<ErrorCode>& codes);

// The faults of a chip whose codes were not read this time. `before` is the chip as it was last judged.
std::vector<Fault> classify_without_codes(Severity severity, const ChipHealth& before);

}  // namespace npuward
