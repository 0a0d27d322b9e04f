#include "config/fault_rules.h"
#include "config/yaml_file.h"
#include "tests/fuzz/target.h"

void npuward::fuzz(std::string_view input) {
  FaultRules rules;
  std::ignore = read_yaml(input, "faultCustomization.json", [&](const std::vector<Field>& documents) {
    read_fault_customization(documents.front(), rules);
    std::ignore = documents.front().unread();
  });
  for (const auto& [code, rule] : rules.frequency) {
    require(rule.times > 0 && (rule.release_after || rule.level == FaultLevel::manually_separate_npu));
  }
}
