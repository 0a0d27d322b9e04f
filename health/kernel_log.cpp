#include "health/kernel_log.h"

#include <fmt/core.h>

#include <algorithm>

#include "health/text.h"

namespace npuward {

std::optional<std::string> parse_kernel_record(std::string_view line) {
  // The priority is the facility times 8 plus the level, and only the kernel writes with facility 0.
  constexpr unsigned levels = 8;
  constexpr std::size_t longest_message = 1024;
  const auto priority = text::number<unsigned>(line.substr(0, line.find(',')));
  const auto start = line.find(';');
  if (!priority || *priority >= levels || start == std::string_view::npos) return std::nullopt;
  return std::string(line.substr(start + 1, longest_message));
}

void KernelFaults::on_message(Time now, const std::vector<KernelRule>& rules, const std::string& message) {
  for (const KernelRule& rule : rules) {
    if (!rule.pattern.found_in(message)) continue;
    KernelMatches& matches = by_rule[rule.name];
    // Coarse, so that a flood of lines does not become a flood of writes to the state file.
    if (now - matches.last >= rule.lasts.value_or(1h) / 60) matches.last = now;
    if (!matches.evidence.empty()) continue;
    std::erase_if(matches.recent, [&](Time at) { return now - at > rule.window; });
    matches.recent.push_back(now);
    if (std::ssize(matches.recent) >= rule.times)
      matches = {.evidence = text::printable(message), .last = now};
  }
}

void KernelFaults::add_faults(Time now, const std::vector<KernelRule>& rules, std::vector<Fault>& faults) {
  std::erase_if(by_rule, [&](const auto& entry) {
    const auto& [name, matches] = entry;
    const auto rule = std::ranges::find(rules, name, &KernelRule::name);
    if (rule == rules.end()) return true;
    if (matches.evidence.empty()) return false;
    if (rule->lasts && now - matches.last >= *rule->lasts) return true;
    faults.push_back(
        {.level = rule->level, .meaning = fmt::format("kernel log, {}: {}", name, matches.evidence)});
    return false;
  });
}

bool KernelFaults::release() {
  return std::erase_if(by_rule, [](const auto& entry) { return !entry.second.evidence.empty(); }) > 0;
}

}  // namespace npuward
