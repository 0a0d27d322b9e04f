#pragma once

#include <cstdint>
#include <string>

namespace npuward::simulation {

struct ChaosOutcome {
  std::string violation;  // Empty if every rule held.
  std::string story;      // The faults, and the jobs' events.
};

// Runs random jobs under random faults, then lets the faults end, and checks that every job finishes.
ChaosOutcome run_chaos(std::uint64_t seed);

}  // namespace npuward::simulation
