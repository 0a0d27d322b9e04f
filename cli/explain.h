#pragma once

#include "config/fault_level.h"

#include <string>
#include <vector>

namespace npuward {

struct Explanation {
  std::string code;
  std::string meaning;
  std::optional<FaultLevel> level;  // Absent for a code that nothing lists.
  std::string level_from;
  std::vector<std::string> effects;
  NPUWARD_RECORD(Explanation, code, meaning, level, level_from, effects)
};

}  // namespace npuward
