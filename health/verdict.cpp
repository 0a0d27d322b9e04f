#include "health/verdict.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

namespace npuward {
namespace {

constexpr std::string_view hint_unread_chip =
    "The chip may be starting or being reset. If this lasts, look for driver errors in dmesg.";

// Nothing current is known of it, so the faults that it carries are only the last known.
bool is_unread(const ChipHealth& chip) { return !severity_of(chip.health) && !has_vanished(chip); }

void update_level(ChipHealth& chip) {
  const auto worst = std::ranges::max_element(chip.faults, {}, &Fault::level);
  chip.level = worst == chip.faults.end() ? std::nullopt : std::optional(worst->level);
}

struct WorstFault {
  FaultLevel level = FaultLevel::not_handle;
  std::string description;  // Empty when there is no fault at all.
};

WorstFault find_worst_fault(const std::vector<ChipHealth>& chips, const std::vector<Fault>& node_faults) {
  WorstFault worst;
  int count = 0;
  for (const ChipHealth& chip : chips) {
    for (const Fault& fault : chip.faults) {
      if (is_unread(chip) && !fault.drill) continue;
      if (++count == 1 || fault.level > worst.level) worst = {fault.level, describe_fault(chip, fault)};
    }
  }
  for (const Fault& fault : node_faults) {
    if (++count == 1 || fault.level > worst.level) worst = {fault.level, describe_fault(fault)};
  }
  if (count > 1) worst.description += fmt::format("; {} more fault{}", count - 1, count > 2 ? "s" : "");
  return worst;
}

}  // namespace

std::optional<Severity> severity_of(std::string_view health) {
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  for (const std::string_view name : names_of(Severity{})) {
    if (std::ranges::equal(health, name, {}, lower, lower)) return named<Severity>(name);
  }
  return std::nullopt;
}

std::string describe_fault(const ChipHealth& chip, const Fault& fault) {
  return fmt::format("chip {}: {}", static_cast<int>(chip.logic_id), describe_fault(fault));
}

std::string describe_fault(const Fault& fault) {
  return fmt::format("{}{}{}{}{}{}", fault.code, fault.code.empty() ? "" : " ", name_of(fault.level),
                     fault.meaning.empty() ? "" : ", ", fault.meaning, fault.drill ? " (drill)" : "");
}

Fault vanished_fault() { return {.level = FaultLevel::separate_npu, .meaning = "gone from npu-smi's table"}; }

bool has_vanished(const ChipHealth& chip) { return std::ranges::count(chip.faults, vanished_fault()) > 0; }

bool is_usable(const ChipHealth& chip) {
  return severity_of(chip.health) && std::ranges::none_of(chip.faults, withholds_chip, &Fault::level);
}

NodeHealth judge_node(std::vector<ChipHealth> chips, std::vector<Fault> node_faults) {
  std::ranges::for_each(chips, update_level);
  const WorstFault worst = find_worst_fault(chips, node_faults);
  NodeHealth node{.chips = std::move(chips), .faults = std::move(node_faults)};
  if (worst.level > FaultLevel::not_handle) {
    node.state = withholds_chip(worst.level) ? NodeState::unhealthy : NodeState::sub_healthy;
    node.reason = worst.description;
  } else if (const auto unread = std::ranges::find_if(node.chips, is_unread); unread != node.chips.end()) {
    node.reason = fmt::format(
        "chip {}: npu-smi {}", static_cast<int>(unread->logic_id),
        unread->health == missing_health ? "no longer lists it" : "gives its health as " + unread->health);
    node.hint = hint_unread_chip;
  } else {
    node.state = NodeState::healthy;
    node.reason = fmt::format("{} healthy", node.chips.empty() ? "the host is"
                                            : node.chips.size() == 1
                                                ? "the chip is"
                                                : fmt::format("all {} chips are", node.chips.size()));
    if (!worst.description.empty()) node.reason += "; harmless on " + worst.description;
  }
  return node;
}

bool probe_failed(const NodeHealth& health) {
  return health.state == NodeState::unknown && health.hint != hint_unread_chip;
}

void add_fault(NodeHealth& health, std::optional<LogicId> chip, Fault fault) {
  const auto found =
      std::ranges::find_if(health.chips, [&](const ChipHealth& each) { return each.logic_id == chip; });
  if (chip && found == health.chips.end()) return;
  std::vector<Fault>& faults = chip ? found->faults : health.faults;
  if (std::ranges::count(faults, fault) > 0) return;
  faults.push_back(std::move(fault));
  if (chip) update_level(*found);
  if (health.state != NodeState::unknown)
    health = judge_node(std::move(health.chips), std::move(health.faults));
}

bool same_verdict(const NodeHealth& one, const NodeHealth& other) {
  const auto verdict = [](const ChipHealth& chip) {
    return std::tie(chip.health, chip.faults, chip.network_unhealthy);
  };
  return one.state == other.state && one.faults == other.faults &&
         std::ranges::equal(one.chips, other.chips, {}, verdict, verdict);
}

}  // namespace npuward
