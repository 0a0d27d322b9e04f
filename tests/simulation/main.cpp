// With one seed, prints its story; with many, the seeds that break a rule.

#include <fmt/core.h>

#include <atomic>
#include <charconv>
#include <chrono>
#include <cstdlib>
#include <optional>
#include <thread>
#include <vector>

#include "tests/simulation/chaos.h"

namespace {

struct Tally {
  std::atomic<std::uint64_t> next;
  std::atomic<std::uint64_t> failed;
  std::atomic<std::uint64_t> incidents;
  std::atomic<std::uint64_t> fences;
};

std::optional<std::uint64_t> read_number(std::string_view text) {
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc{} && end == text.end() ? std::optional(number) : std::nullopt;
}

void run_seeds(std::uint64_t first, std::uint64_t count, Tally& tally) {
  for (std::uint64_t offset = tally.next++; offset < count; offset = tally.next++) {
    const auto outcome = npuward::simulation::run_chaos(first + offset, count == 1);
    tally.incidents += outcome.incidents;
    tally.fences += outcome.fences;
    if (count == 1) fmt::print("{}", outcome.story);
    if (outcome.violation.empty()) continue;
    fmt::print("seed {}: {}\n", first + offset, outcome.violation);
    std::fflush(stdout);
    ++tally.failed;
  }
}

}  // namespace

int main(int count, char** arguments) {
  const auto first = count > 1 ? read_number(arguments[1]) : std::nullopt;
  const auto seeds = count > 2 ? read_number(arguments[2]) : 1;
  const auto threads =
      count > 3 ? read_number(arguments[3]) : std::max(1U, std::thread::hardware_concurrency());
  if (!first || !seeds || !threads || *threads == 0 || count > 4) {
    fmt::print(stderr, "usage: simulate FIRST_SEED [COUNT [THREADS]]\n");
    return 64;
  }
  const auto began = std::chrono::steady_clock::now();
  Tally tally;
  std::vector<std::jthread> workers;
  while (workers.size() < std::min(*threads, *seeds))
    workers.emplace_back([&] { run_seeds(*first, *seeds, tally); });
  workers.clear();
  const std::chrono::duration<double> took = std::chrono::steady_clock::now() - began;
  fmt::print(
      "{} of {} seeds broke a rule, with {} incidents and {} fence commands, in {:.1f} s ({:.1f} s of CPU)\n",
      tally.failed.load(), *seeds, tally.incidents.load(), tally.fences.load(), took.count(),
      static_cast<double>(std::clock()) / CLOCKS_PER_SEC);
  return tally.failed == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
