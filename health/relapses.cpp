#include "health/relapses.h"

#include <fmt/core.h>

#include <algorithm>

#include "health/escalation.h"

namespace npuward {
namespace {

using Present = std::set<std::pair<ChipAddress, std::string>>;

Present serious_codes(const FaultRules& rules, const std::vector<ChipHealth>& chips) {
  Present present;
  for (const ChipHealth& chip : chips) {
    for (const Fault& fault : chip.faults) {
      if (can_relapse(rules, fault.code, fault.level)) present.emplace(chip.address(), fault.code);
    }
  }
  return present;
}

void count_unless_shared(Time now, Relapse& begun, std::vector<Relapse>& all) {
  bool is_shared = false;
  for (Relapse& other : all) {
    if (&other == &begun || other.code != begun.code || now - other.began >= coincidence_window) continue;
    is_shared = true;
    std::erase_if(other.episodes, [&](Time at) { return now - at < coincidence_window; });
  }
  if (!is_shared) begun.episodes.push_back(now);
}

void follow(Time now, const FrequencyRule& rule, Relapse& relapse) {
  std::erase_if(relapse.episodes, [&](Time at) { return now - at > rule.window; });
  const auto is_settled = [&](Time at) { return now - at >= coincidence_window; };
  if (std::ranges::count_if(relapse.episodes, is_settled) >= rule.times) {
    relapse.episodes.clear();
    relapse.isolated = true;
  }
  if (!relapse.present && rule.release_after && now - relapse.cleared >= *rule.release_after) {
    relapse.isolated = false;
  }
}

}  // namespace

bool can_relapse(const FaultRules& rules, std::string_view code, FaultLevel level) {
  if (!rules.relapses || !withholds_chip(level)) return false;
  const auto value = code_value(code);
  return value && !rules.frequency.contains(*value) && !is_network_code(rules, code);
}

void Relapses::apply(Time now, const FaultRules& rules, const std::set<ChipAddress>& excused,
                     std::vector<ChipHealth>& chips) {
  if (!rules.relapses) return codes.clear();
  const FrequencyRule& rule = *rules.relapses;
  const Present serious = serious_codes(rules, chips);
  for (const auto& key : serious) {
    const auto key_of = [](const Relapse& each) { return std::pair(each.chip, each.code); };
    if (std::ranges::count(codes, key, key_of) == 0) codes.push_back({.chip = key.first, .code = key.second});
  }
  for (Relapse& relapse : codes) {
    const bool present = serious.contains({relapse.chip, relapse.code});
    if (std::exchange(relapse.present, present) != present) {
      (present ? relapse.began : relapse.cleared) = now;
      if (present && !excused.contains(relapse.chip)) count_unless_shared(now, relapse, codes);
    }
    follow(now, rule, relapse);
    const auto chip = std::ranges::find(chips, relapse.chip, &ChipHealth::address);
    if (!relapse.isolated || chip == chips.end()) continue;
    chip->faults.push_back(
        {.code = relapse.code,
         .level = rule.level,
         .meaning = fmt::format("occurred {} times within {}", rule.times, format_duration(rule.window))});
  }
  std::erase_if(codes, [&](const Relapse& relapse) {
    return !relapse.present && !relapse.isolated && relapse.episodes.empty() &&
           now - relapse.began >= coincidence_window;
  });
}

bool Relapses::release(ChipAddress chip) {
  bool was_isolated = false;
  for (Relapse& relapse : codes) {
    if (relapse.chip == chip) was_isolated |= std::exchange(relapse.isolated, false);
  }
  return was_isolated;
}

}  // namespace npuward
