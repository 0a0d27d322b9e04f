#include "health/public_fault.h"
#include "tests/fuzz/target.h"

void npuward::fuzz(std::string_view input) {
  std::ignore = read_yaml(input, "faults.json", [](const std::vector<Field>& messages) {
    for (const auto& [outside, devices] : read_public_faults(messages.front(), std::nullopt)) {
      require(!outside.id.empty() && (outside.clears || !outside.fault.code.empty()));
    }
  });
}
