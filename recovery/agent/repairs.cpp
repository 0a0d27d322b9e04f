#include "recovery/agent/repairs.h"

#include <fmt/core.h>

#include <algorithm>

#include "health/process_table.h"
#include "health/text.h"

namespace npuward::agent {
namespace {

// For an order that the controller sent just before it saw the fence.
constexpr Duration fence_settles = 2s;
constexpr Duration validation_retry = 10s;

bool is_withheld(const std::vector<Fault>& faults) {
  return std::ranges::any_of(faults, withholds_chip, &Fault::level);
}

bool needs_reset(const ChipHealth& chip) {
  const auto is_beyond_repair = [](const Fault& fault) { return fault.level >= FaultLevel::separate_npu; };
  return std::ranges::any_of(chip.faults, calls_for_reset, &Fault::level) &&
         std::ranges::none_of(chip.faults, is_beyond_repair);
}

bool overlap(const Chips& one, const Chips& other) {
  return std::ranges::any_of(one, [&](ChipAddress chip) { return other.contains(chip); });
}

std::string failure_of(const ToolOutcome& outcome) {
  const auto lines = text::lines(text::trim(outcome.errors).empty() ? outcome.output : outcome.errors);
  return (outcome.detail.empty() ? "it did not say OK" : outcome.detail) +
         (lines.empty() ? "" : ": " + text::printable(lines.back()));
}

int id_of(const ChipHealth& chip) { return static_cast<int>(chip.logic_id); }

}  // namespace

// npu-smi does not tell which chips share a ring, so unless the settings do, they all might.
Chips ring_of(const ChipHealth& chip, const std::vector<ChipHealth>& all, std::optional<int> ring_size) {
  const bool stands_alone = (text::contains(chip.name, "310") || text::contains(chip.name, "950")) &&
                            std::ranges::count(all, chip.card, &ChipHealth::card) == 1;
  if (!ring_size && stands_alone) ring_size = 1;
  const auto ring_number = [&](const ChipHealth& each) {
    return ring_size ? static_cast<int>(each.physical_id) / *ring_size : 0;
  };
  Chips ring;
  for (const ChipHealth& other : all) {
    if (other.card == chip.card || ring_number(other) == ring_number(chip)) ring.insert(other.address());
  }
  return ring;
}

Repairs::Repairs(Time now, RepairMemory memory) : memory_(std::move(memory)) {
  if (memory_.resetting.empty()) return;
  work_ = {.is_reset = true,
           .chips = {memory_.resetting.begin(), memory_.resetting.end()},
           .phase = Phase::confirming,
           .since = now};
}

ChipRepair& Repairs::record_of(ChipAddress address) {
  const auto found = std::ranges::find(memory_.chips, address, &ChipRepair::address);
  return found != memory_.chips.end() ? *found : memory_.chips.emplace_back(ChipRepair{.address = address});
}

bool Repairs::release(ChipAddress chip) {
  ChipRepair& record = record_of(chip);
  if (record.isolated.empty()) return false;
  record = {.address = chip, .owes_validation = true};
  return true;
}

std::vector<RepairAction> Repairs::advance(const Situation& situation, NodeHealth& health) {
  note_debts(situation, health);
  if (work_) carry_on(situation, health);
  consider_resets(situation, health);
  if (!work_) consider_validation(situation, health);
  add_faults(situation, health);
  return std::exchange(actions_, {});
}

void Repairs::note_debts(const Situation& situation, const NodeHealth& health) {
  const bool validates = !situation.settings.validation.command.empty() && !situation.observes;
  const Chips in_reset = chips_in_reset();
  for (const ChipHealth& chip : health.chips) {
    ChipRepair& record = record_of(chip.address());
    const bool is_reset = in_reset.contains(chip.address());
    record.owes_validation = validates && (record.owes_validation || is_reset || is_withheld(chip.faults) ||
                                           is_withheld(health.faults));
    std::erase_if(record.resets,
                  [&](Time at) { return situation.now - at > situation.settings.reset.window; });

    const bool is_under_test = work_ && !work_->is_reset && work_->phase >= Phase::running;
    if (is_under_test && work_->chips.contains(chip.address()) && is_withheld(chip.faults) &&
        work_->failure.empty()) {
      work_->failure = "under its load, " +
                       describe_fault(chip, *std::ranges::max_element(chip.faults, {}, &Fault::level));
    }
  }
}

void Repairs::consider_resets(const Situation& situation, const NodeHealth& health) {
  const ResetSettings& settings = situation.settings.reset;
  const auto idle_before = std::exchange(ring_idle_since_, {});
  const Chips held_back_before = std::exchange(held_back_, {});
  if (!settings.enabled || work_) return;
  for (const ChipHealth& chip : health.chips) {
    const ChipAddress address = chip.address();
    if (!needs_reset(chip) || !record_of(address).isolated.empty()) continue;
    Chips ring = ring_of(chip, health.chips, settings.ring_size);
    if (overlap(ring, situation.held)) continue;
    const Time idle_since = idle_before.contains(address) ? idle_before.at(address) : situation.now;
    ring_idle_since_[address] = idle_since;
    if (situation.now - idle_since < settings.idle_for || probe_failed(health) || work_) continue;

    if (!situation.may_act || situation.observes) {
      held_back_.insert(address);
      if (!held_back_before.contains(address))
        actions_.emplace_back(Note{fmt::format("would reset chip {}", id_of(chip))});
    } else if (std::ssize(record_of(address).resets) >= settings.attempts) {
      isolate(chip, fmt::format("still faulty after {} reset{} within {}", settings.attempts,
                                settings.attempts == 1 ? "" : "s", format_duration(settings.window)));
    } else {
      work_ = {.is_reset = true, .chips = std::move(ring), .culprit = address, .since = situation.now};
    }
  }
}

void Repairs::consider_validation(const Situation& situation, const NodeHealth& health) {
  if (!situation.may_act || situation.now < next_validation_ || probe_failed(health) ||
      is_withheld(health.faults)) {
    return;
  }
  Chips ready;
  for (const ChipHealth& chip : health.chips) {
    const ChipRepair& record = record_of(chip.address());
    if (record.owes_validation && record.isolated.empty() && is_usable(chip) &&
        !situation.held.contains(chip.address())) {
      ready.insert(chip.address());
    }
  }
  if (ready.empty()) return;
  work_ = {.chips = std::move(ready), .phase = Phase::checking, .since = situation.now};
  actions_.emplace_back(ListProcesses{});
}

bool Repairs::may_start(const Situation& situation, const NodeHealth& health) const {
  if (!situation.may_act || situation.observes || overlap(work_->chips, situation.held)) return false;
  if (!work_->is_reset) return !situation.settings.validation.command.empty();
  const auto culprit = std::ranges::find(health.chips, work_->culprit, &ChipHealth::address);
  return situation.settings.reset.enabled && culprit != health.chips.end() && needs_reset(*culprit);
}

void Repairs::carry_on(const Situation& situation, const NodeHealth& health) {
  const auto outcome = std::exchange(outcome_, std::nullopt);
  const Phase phase = work_->phase;
  const bool awaits_tool = phase == Phase::checking || phase == Phase::running;
  if (awaits_tool && !outcome) return;
  if (phase <= Phase::checking && !may_start(situation, health)) {
    return abandon(situation, "it is no longer needed, or no longer safe");
  }
  switch (phase) {
    case Phase::fencing:
      if (situation.now - work_->since < fence_settles) return;
      record_of(work_->culprit).resets.push_back(situation.now);
      memory_.resetting.assign(work_->chips.begin(), work_->chips.end());
      return enter(situation.now, Phase::saving);
    case Phase::saving:
      if (situation.is_saved) {
        actions_.emplace_back(ListProcesses{});
        enter(situation.now, Phase::checking);
      } else if (situation.now - work_->since > situation.settings.reset.timeout) {
        abandon(situation, "its budget cannot be saved");
      }
      return;
    case Phase::checking:
      return start_unless_busy(situation, health, *outcome);
    case Phase::running:
      return finish_running(situation, health, *outcome);
    case Phase::confirming:
      return confirm(situation, health);
  }
}

void Repairs::start_unless_busy(const Situation& situation, const NodeHealth& health,
                                const ToolOutcome& table) {
  const auto busy = table.end == ToolOutcome::End::succeeded ? parse_busy_cards(table.output)
                                                             : fail("npu-smi failed: " + table.detail);
  // Not knowing rules out a reset, but a validation harms nobody.
  if (!busy && work_->is_reset) return abandon(situation, busy.error());
  Validate validate;
  for (const ChipHealth& chip : health.chips) {
    if (!work_->chips.contains(chip.address())) continue;
    if (busy && busy->contains(chip.card))
      return abandon(situation, fmt::format("a process is using chip {}", id_of(chip)));
    validate.chips.push_back(chip.logic_id);
  }
  if (work_->is_reset) {
    const ChipHealth& culprit = *std::ranges::find(health.chips, work_->culprit, &ChipHealth::address);
    work_->in_band = situation.settings.reset.in_band;
    actions_.emplace_back(ResetChip{culprit, work_->in_band});
    actions_.emplace_back(
        Note{fmt::format("resetting chip {}, attempt {} of {}", id_of(culprit),
                         record_of(work_->culprit).resets.size(), situation.settings.reset.attempts)});
  } else {
    actions_.emplace_back(std::move(validate));
  }
  last_obstacle_.clear();
  enter(situation.now, Phase::running);
}

void Repairs::finish_running(const Situation& situation, const NodeHealth& health,
                             const ToolOutcome& outcome) {
  const bool has_failed =
      outcome.end != ToolOutcome::End::succeeded || (work_->is_reset && !reset_succeeded(outcome.output));
  // An in-band reset needs the chip's own help, which the board's controller does not.
  if (has_failed && std::exchange(work_->in_band, false) && may_start(situation, health)) {
    actions_.emplace_back(ResetChip{*std::ranges::find(health.chips, work_->culprit, &ChipHealth::address)});
    actions_.emplace_back(Note{"trying out of band, since the reset in band failed: " + failure_of(outcome)});
    return;
  }
  if (has_failed) work_->failure = failure_of(outcome);
  enter(situation.now, Phase::confirming);
}

// Neither tool's word is enough: only a reading that began after it shows how the chips are.
void Repairs::confirm(const Situation& situation, const NodeHealth& health) {
  const auto is_unread = [&](const ChipHealth& chip) {
    return work_->chips.contains(chip.address()) && !severity_of(chip.health);
  };
  const bool is_read = situation.reading_began >= work_->since && !probe_failed(health) &&
                       std::ranges::none_of(health.chips, is_unread);
  const Duration limit = situation.settings.faults.boot_timeout;
  if (!is_read && situation.now - work_->since < limit) return;
  if (!is_read && work_->failure.empty())
    work_->failure = "its chips could not be read within " + format_duration(limit);

  for (const ChipHealth& chip : health.chips) {
    if (!work_->chips.contains(chip.address())) continue;
    if (work_->is_reset) {
      if (is_unread(chip)) isolate(chip, "did not come back from a reset");
    } else if (work_->failure.empty()) {
      record_of(chip.address()).owes_validation = false;
    } else {
      isolate(chip, fmt::format("failed validation ({})", work_->failure));
    }
  }
  actions_.emplace_back(Note{fmt::format("the {} {}", work_->is_reset ? "reset" : "validation",
                                         work_->failure.empty() ? "is done" : "failed: " + work_->failure)});
  memory_.resetting.clear();
  work_.reset();
}

void Repairs::abandon(const Situation& situation, const std::string& why) {
  if (work_->is_reset && work_->phase > Phase::fencing) {
    if (auto& resets = record_of(work_->culprit).resets; !resets.empty()) resets.pop_back();
  }
  if (std::exchange(last_obstacle_, why) != why) {
    actions_.emplace_back(
        Note{fmt::format("the {} is put off: {}", work_->is_reset ? "reset" : "validation", why)});
  }
  if (!work_->is_reset) next_validation_ = situation.now + validation_retry;
  ring_idle_since_.clear();
  memory_.resetting.clear();
  work_.reset();
}

void Repairs::enter(Time now, Phase phase) {
  work_->phase = phase;
  work_->since = now;
}

void Repairs::isolate(const ChipHealth& chip, std::string why) {
  actions_.emplace_back(Note{fmt::format("chip {} is isolated until it is released: {}", id_of(chip), why)});
  record_of(chip.address()).isolated = std::move(why);
}

void Repairs::add_faults(const Situation& situation, NodeHealth& health) {
  using enum FaultLevel;
  for (ChipHealth& chip : health.chips) {
    const ChipAddress address = chip.address();
    const ChipRepair& record = record_of(address);
    const auto add = [&](FaultLevel level, std::string meaning) {
      chip.faults.push_back({.level = level, .meaning = std::move(meaning)});
    };
    for (Fault& fault : chip.faults) {
      if (fault.level != free_restart_npu || !situation.settings.reset.enabled ||
          !situation.held.contains(address))
        continue;
      fault.level = pre_separate_npu;
      fault.meaning += fault.meaning.empty() ? "to be reset when idle" : "; to be reset when idle";
    }
    if (!record.isolated.empty()) add(manually_separate_npu, record.isolated);
    if (held_back_.contains(address)) add(not_handle, "would be reset now, if the agent were free to act");
    if (work_ && work_->is_reset && work_->chips.contains(address))
      add(pre_separate_npu, "its ring is being reset");
    if (record.owes_validation && !is_withheld(chip.faults) && !is_withheld(health.faults)) {
      add(pre_separate_npu, "must pass validation before it returns");
    }
  }
}

}  // namespace npuward::agent
