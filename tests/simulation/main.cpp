// simulate FIRST_SEED [COUNT]: with one seed, prints its story; with many, the seeds that break a rule.

#include <fmt/core.h>

#include <cstdlib>

#include "tests/simulation/chaos.h"

int main(int count, char** arguments) {
  const std::uint64_t first = count > 1 ? std::strtoull(arguments[1], nullptr, 10) : 0;
  const std::uint64_t seeds = count > 2 ? std::strtoull(arguments[2], nullptr, 10) : 1;
  std::uint64_t failed = 0;
  for (std::uint64_t seed = first; seed < first + seeds; ++seed) {
    const auto [violation, story] = npuward::simulation::run_chaos(seed);
    if (seeds == 1) fmt::print("{}", story);
    if (violation.empty()) continue;
    fmt::print("seed {}: {}\n", seed, violation);
    ++failed;
  }
  fmt::print("{} of {} seeds broke a rule\n", failed, seeds);
  return failed == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
