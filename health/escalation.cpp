#include "health/escalation.h"

#include <fmt/core.h>

#include <algorithm>

namespace npuward {
namespace {

constexpr Duration link_down_shadow = 300s;

template <class Rule>
const Rule* rule_for(const std::map<CodeValue, Rule>& rules, std::string_view code) {
  const auto found = rules.find(code_value(code).value_or(0));
  return found == rules.end() ? nullptr : &found->second;
}

void follow_duration(Time now, const DurationRule* rule, CodeHistory& history) {
  if (rule == nullptr) {
    history.lasting = false;
  } else if (now - history.since >= (history.present ? rule->fault_timeout : rule->recover_timeout)) {
    history.lasting = history.present;
  }
}

void follow_frequency(Time now, const FrequencyRule* rule, bool episode_counts, CodeHistory& history) {
  if (rule == nullptr) {
    history.episodes.clear();
    history.recurring = false;
    return;
  }
  std::erase_if(history.episodes, [&](Time at) { return now - at > rule->window; });
  if (episode_counts && !std::exchange(history.counted, true)) history.episodes.push_back(now);
  if (std::ssize(history.episodes) >= rule->times) {
    history.episodes.clear();
    history.recurring = true;
  }
  if (!history.present && rule->release_after && now - history.since >= *rule->release_after) {
    history.recurring = false;
  }
}

void keep_to_network(const FaultRules& rules, Fault& fault, ChipHealth& chip) {
  if (!withholds_chip(fault.level) || fault.level == FaultLevel::manually_separate_npu) return;
  if (!is_network_code(rules, fault.code)) return;
  if (!calls_for_reset(fault.level)) chip.network_unhealthy = true;
  fault.level = FaultLevel::not_handle;
}

void note_changes(Time now, const std::vector<Fault>& faults, bool counts, std::vector<CodeHistory>& codes) {
  for (const Fault& fault : faults) {
    if (!fault.code.empty() && std::ranges::count(codes, fault.code, &CodeHistory::code) == 0) {
      codes.push_back({.code = fault.code});
    }
  }
  for (CodeHistory& history : codes) {
    const bool present = std::ranges::count(faults, history.code, &Fault::code) > 0;
    if (std::exchange(history.present, present) == present) continue;
    history.since = now;
    history.counted = !counts;
    history.follows_link_down = false;
  }
  const auto link = std::ranges::find(codes, link_down_code, &CodeHistory::code);
  if (link == codes.end() || now - link->since > link_down_shadow || !counts) return;
  for (CodeHistory& history : codes) history.follows_link_down |= history.present && history.since == now;
}

}  // namespace

bool is_network_code(const FaultRules& rules, std::string_view code) {
  return code == link_down_code || rule_for(rules.network_levels, code) != nullptr;
}

std::optional<FaultLevel> site_level(const FaultRules& rules, std::string_view code) {
  const FaultLevel* level = rule_for(rules.network_levels, code);
  if (level == nullptr) level = rule_for(rules.levels, code);
  return level == nullptr ? std::nullopt : std::optional(*level);
}

std::optional<FaultLevel> level_after_link_down(std::string_view code) {
  if (code == "8C1F8609") return FaultLevel::sub_health;
  if (code == "8C1F860B" || code == "8C1F8608" || code == "4C1F8608") return FaultLevel::separate_npu;
  return std::nullopt;
}

void Escalation::apply(Time now, const FaultRules& rules, bool counts, ChipHealth& chip) {
  note_changes(now, chip.faults, counts, codes);
  for (Fault& fault : chip.faults) fault.level = site_level(rules, fault.code).value_or(fault.level);
  for (CodeHistory& history : codes) {
    const DurationRule* duration = rule_for(rules.duration, history.code);
    const FrequencyRule* frequency = rule_for(rules.frequency, history.code);
    follow_duration(now, duration, history);
    const bool is_long_enough = duration == nullptr || now - history.since >= duration->fault_timeout;
    follow_frequency(now, frequency, history.present && is_long_enough, history);

    const auto add = [&](FaultLevel level, std::string meaning) {
      chip.faults.push_back({.code = history.code, .level = level, .meaning = std::move(meaning)});
    };
    if (history.lasting) add(duration->level, "lasted for over " + format_duration(duration->fault_timeout));
    if (history.recurring) {
      add(frequency->level,
          fmt::format("occurred {} times within {}", frequency->times, format_duration(frequency->window)));
    }
    if (const auto level = level_after_link_down(history.code); level && history.follows_link_down) {
      add(*level, "came soon after the link went down");
    }
  }
  for (Fault& fault : chip.faults) keep_to_network(rules, fault, chip);
  std::erase_if(codes, [&](const CodeHistory& history) {
    const bool casts_shadow = history.code == link_down_code && now - history.since <= link_down_shadow;
    return !history.present && !history.lasting && !history.recurring && history.episodes.empty() &&
           !casts_shadow;
  });
}

bool Escalation::release() {
  const bool held = std::ranges::any_of(codes, &CodeHistory::recurring);
  for (CodeHistory& history : codes) history.recurring = false;
  return held;
}

}  // namespace npuward
