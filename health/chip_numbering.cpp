#include "health/chip_numbering.h"

#include <set>

namespace npuward {

void number_chips(std::vector<ChipHealth>& chips, const std::vector<ChipMapping>& sources) {
  ChipMapping settled;
  std::set<LogicId> taken;
  for (const ChipMapping& source : sources) {
    for (const ChipHealth& chip : chips) {
      const auto offered = source.find(chip.address());
      if (offered == source.end()) continue;
      const auto& [logic_id, physical_id] = offered->second;
      ChipNumbers& numbers = settled[chip.address()];
      if (!numbers.logic_id && logic_id && taken.insert(*logic_id).second) numbers.logic_id = logic_id;
      if (!numbers.physical_id) numbers.physical_id = physical_id;
    }
  }
  int lowest_free = 0;
  for (ChipHealth& chip : chips) {
    const ChipNumbers& numbers = settled[chip.address()];
    while (taken.contains(LogicId{lowest_free})) ++lowest_free;
    chip.logic_id = numbers.logic_id.value_or(LogicId{lowest_free});
    taken.insert(chip.logic_id);
    chip.physical_id = numbers.physical_id.value_or(PhysicalId{static_cast<int>(chip.logic_id)});
  }
}

}  // namespace npuward
