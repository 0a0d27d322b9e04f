#include "config/fault_rules.h"
#include "config/yaml_file.h"
#include "tests/fuzz/target.h"

void npuward::fuzz(std::string_view input) {
  FaultRules rules;
  std::ignore = read_yaml(input, "faultCode.json", [&](const std::vector<Field>& documents) {
    read_fault_codes(documents.front(), rules);
    std::ignore = documents.front().unread();
  });
}
