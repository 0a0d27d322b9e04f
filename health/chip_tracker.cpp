#include "health/chip_tracker.h"

#include <algorithm>

#include "health/chip_numbering.h"
#include "health/classify.h"

namespace npuward {
namespace {

constexpr std::size_t tables_between_mapping_retries = 12;

}  // namespace

ChipTracker::ChipTracker(std::vector<ChipHealth> last_known) {
  // Drills expire by a clock that is not ours, so whoever owns them adds them to each verdict.
  for (ChipHealth& chip : last_known)
    std::erase_if(chip.faults, [](const Fault& fault) { return fault.drill; });
  for (const ChipHealth& chip : judge_node(std::move(last_known)).chips)
    tracked_[chip.address()].health = chip;
}

bool ChipTracker::is_newcomer(const TableChip& chip) const {
  const auto known = tracked_.find(chip.measured.address());
  return tables_ == 0 || known == tracked_.end() || !severity_of(known->second.health.health);
}

bool ChipTracker::needs_mapping(const std::vector<TableChip>& table) const {
  const bool retry_is_due = tables_ % tables_between_mapping_retries == 0;
  return std::ranges::any_of(table, [&](const TableChip& chip) {
    const auto known = tracked_.find(chip.measured.address());
    if (known == tracked_.end() || known->second.health.health == missing_health) return true;
    return retry_is_due && !mapping_.contains(chip.measured.address());
  });
}

std::vector<TableChip> ChipTracker::chips_to_query(const std::vector<TableChip>& table) const {
  std::vector<TableChip> chips;
  for (std::size_t index = 0; index < table.size(); ++index) {
    const TableChip& chip = table[index];
    const auto severity = severity_of(chip.measured.health);
    if (!severity) continue;
    const auto in_doubt = [&] {
      const Tracked& known = tracked_.at(chip.measured.address());
      return known.contradicted || !known.health.faults.empty();
    };
    // Health has no value for a notice, the lowest of the driver's severities, so a chip that is OK may
    // still hold a code. Calls are costly: such chips take turns.
    const bool has_turn = index == tables_ % table.size();
    if (severity != Severity::ok || has_turn || is_newcomer(chip) || in_doubt()) chips.push_back(chip);
  }
  std::ranges::stable_sort(chips, std::greater(),
                           [](const TableChip& chip) { return severity_of(chip.measured.health); });
  return chips;
}

void ChipTracker::update_listed(Tracked& chip, ChipHealth measured, const ErrorCodes* answer) {
  const auto severity = severity_of(measured.health);
  const bool contradicted = severity == Severity::ok && answer != nullptr && answer->severity > Severity::ok;
  if (!severity) {
    measured.faults = chip.health.faults;
  } else if (answer == nullptr || (contradicted && !chip.contradicted)) {
    // After a contradiction the next table normally settles it. If not, the codes are believed.
    measured.faults = classify_without_codes(*severity, chip.health);
  } else {
    measured.faults = classify(*severity, answer->codes);
  }
  chip = {.health = std::move(measured), .contradicted = contradicted};
}

void ChipTracker::update_absent(Tracked& chip) {
  ChipHealth& health = chip.health;
  health.health = missing_health;
  health.temperature_c = health.aicore_percent = health.memory_used_mb = std::nullopt;
  if (!has_vanished(health) && ++chip.absences >= absences_to_vanish)
    health.faults.push_back(vanished_fault());
}

NodeHealth ChipTracker::judge(const ChipReading& reading) {
  ++tables_;
  if (reading.mapping) mapping_ = *reading.mapping;
  ChipMapping numbers_before;
  for (const auto& [address, chip] : tracked_) {
    numbers_before[address] = {chip.health.logic_id, chip.health.physical_id};
  }

  ChipMapping numbers_in_table;
  for (const TableChip& chip : reading.table) {
    const ChipAddress address = chip.measured.address();
    const auto answer = reading.codes.find(address);
    update_listed(tracked_[address], chip.measured,
                  answer == reading.codes.end() ? nullptr : &answer->second);
    numbers_in_table[address] = chip.numbers;
  }
  for (auto& [address, chip] : tracked_) {
    if (!numbers_in_table.contains(address)) update_absent(chip);
  }

  std::vector<ChipHealth> numbered = chips();
  number_chips(numbered, {mapping_, numbers_in_table, numbers_before});
  NodeHealth node = judge_node(std::move(numbered));
  for (const ChipHealth& chip : node.chips) tracked_[chip.address()].health = chip;
  return node;
}

NodeHealth ChipTracker::unknown(ProbeFailure failure) const {
  return {.state = NodeState::unknown,
          .reason = std::move(failure.reason),
          .hint = std::move(failure.hint),
          .chips = chips()};
}

std::vector<ChipHealth> ChipTracker::chips() const {
  std::vector<ChipHealth> chips;
  chips.reserve(tracked_.size());
  for (const auto& [address, chip] : tracked_) chips.push_back(chip.health);
  return chips;
}

}  // namespace npuward
