#pragma once

#include "config/time.h"
#include "health/verdict.h"

namespace npuward {

// A fault that another system has seen, or has seen the end of.
struct OutsideFault {
  std::string node;
  std::vector<LogicId> chips;  // None: the whole node. When clearing, none: wherever it is.
  std::string id;              // What clears it again. When clearing, empty: all.
  bool clears = false;
  Fault fault;
  std::optional<Duration> lasts;  // Absent: until it is cleared.
  NPUWARD_RECORD(OutsideFault, node, chips, id, clears, fault, lasts)
};

}  // namespace npuward
