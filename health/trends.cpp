#include "health/trends.h"

#include <fmt/core.h>

#include <algorithm>

namespace npuward {
namespace {

constexpr int buckets_in_window = 24;

}  // namespace

void Trends::on_temperature(Time now, const TrendSettings& settings, std::optional<int> celsius) {
  // A sensor that has failed reads far beyond what a chip survives.
  constexpr int highest_plausible = 150;
  const bool is_past_limit = celsius && *celsius <= highest_plausible &&
                             (hot ? *celsius <= settings.cool_c : *celsius >= settings.hot_c);
  crossed_at = is_past_limit ? std::optional(crossed_at.value_or(now)) : std::nullopt;
  if (!crossed_at || now - *crossed_at < settings.hot_for) return;
  hot = !hot;
  crossed_at.reset();
}

void Trends::on_ecc(Time now, const TrendSettings& settings, EccCounts counts) {
  const EccCounts before = std::exchange(ecc, counts).value_or(counts);
  // Counters fall when they are cleared, or the card is replaced.
  const EccCounts added{std::max<std::int64_t>(counts.corrected - before.corrected, 0),
                        std::max<std::int64_t>(counts.retired_pages - before.retired_pages, 0)};
  std::erase_if(ecc_growth, [&](const EccGrowth& growth) { return now - growth.at > settings.ecc_window; });
  const auto add_to = [](EccCounts& sum, const EccCounts& more) {
    sum.corrected += more.corrected;
    sum.retired_pages += more.retired_pages;
  };
  if (added != EccCounts{}) {
    if (ecc_growth.empty() || now - ecc_growth.back().at > settings.ecc_window / buckets_in_window) {
      ecc_growth.push_back({.at = now});
    }
    add_to(ecc_growth.back().added, added);
  }
  EccCounts total;
  for (const EccGrowth& growth : ecc_growth) add_to(total, growth.added);
  const int weight = ecc_growing ? 2 : 1;
  ecc_growing = total.corrected * weight >= settings.corrected_errors ||
                total.retired_pages * weight >= settings.retired_pages;
}

void Trends::on_lanes(int lanes) {
  most_lanes = std::max(most_lanes, lanes);
  lanes_lost.follow(lanes < most_lanes);
}

void Trends::on_gap() {
  crossed_at.reset();
  ecc.reset();
  lanes_lost.against = 0;
}

void Trends::add_faults(const TrendSettings& settings, std::vector<Fault>& faults) const {
  const auto add = [&](std::string meaning) {
    faults.push_back({.level = FaultLevel::sub_health, .meaning = std::move(meaning)});
  };
  if (hot)
    add(fmt::format("has run at {} C or more, and not yet cooled to {} C", settings.hot_c, settings.cool_c));
  if (ecc_growing) add("ECC errors are growing fast");
  if (lanes_lost.on) add(fmt::format("has lost some of its {} HCCS lanes", most_lanes));
}

bool Trends::release() {
  const bool held = ecc_growing || lanes_lost.on;
  if (held) *this = {.hot = hot, .ecc = ecc};
  return held;
}

}  // namespace npuward
