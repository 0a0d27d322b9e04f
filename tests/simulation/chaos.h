#pragma once

#include <cstdint>
#include <string>

namespace npuward::simulation {

struct ChaosOutcome {
  std::string violation;  // Empty if every rule held.
  std::string story;      // The faults, and the jobs' events.
  std::uint64_t fingerprint = 0;
  int incidents = 0;
  int fences = 0;
  bool operator==(const ChaosOutcome&) const = default;
};

// Runs random jobs under random faults, then lets the faults end, and checks that every job settles.
// The story is told only if that is asked for, or a rule is broken.
ChaosOutcome run_chaos(std::uint64_t seed, bool tells_story = false);

}  // namespace npuward::simulation
