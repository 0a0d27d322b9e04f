#include "health/tool_outcome.h"
#include "tests/fuzz/target.h"

void npuward::fuzz(std::string_view input) {
  const auto table = read_chip_table({.output = std::string(input)});
  if (!table) return require_printable(table.error().reason);
  require(!table->empty());
  for (const TableChip& chip : *table) require_printable(chip.measured.name + chip.measured.health);
}
