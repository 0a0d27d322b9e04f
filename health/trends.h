#pragma once

// Signs that a chip is wearing out. Each is harder to leave than to stay in, so that none flutters.

#include <vector>

#include "config/health_settings.h"
#include "health/chip_counters.h"
#include "health/latch.h"
#include "health/verdict.h"

namespace npuward {

struct EccGrowth {
  Time at;
  EccCounts added;
  NPUWARD_RECORD(EccGrowth, at, added)
};

struct Trends {
  bool hot = false;
  std::optional<Time> crossed_at;  // Since when the temperature has been past the other limit.
  std::optional<EccCounts> ecc;
  std::vector<EccGrowth> ecc_growth;
  bool ecc_growing = false;
  int most_lanes = 0;  // Boards leave some links unwired, so only a loss means anything.
  Latch lanes_lost;
  NPUWARD_RECORD(Trends, hot, crossed_at, ecc, ecc_growth, ecc_growing, most_lanes, lanes_lost)

  void on_temperature(Time now, const TrendSettings& settings, std::optional<int> celsius);
  void on_ecc(Time now, const TrendSettings& settings, EccCounts counts);
  void on_lanes(int lanes);
  // What happened meanwhile is unknown, so no change across the gap counts.
  void on_gap();
  void add_faults(const TrendSettings& settings, std::vector<Fault>& faults) const;
  // Takes the present counts and lanes as normal, and says whether they were a fault.
  bool release();
};

}  // namespace npuward
