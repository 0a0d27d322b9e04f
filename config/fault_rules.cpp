#include "config/fault_rules.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <limits>

#include "config/text.h"
#include "config/yaml_file.h"

namespace npuward {
namespace {

constexpr auto isolated_the_second_time = std::to_array<CodeValue>(
    {0x80A18008, 0x80A38008, 0x80A58008, 0x80B58000, 0x80B78000, 0x80B98000, 0x80B98008,
     0x80BB8000, 0x80BB8008, 0x80BD8000, 0x80BD8008, 0x80C78008, 0x80C98000, 0x80C98008,
     0x80CB8008, 0x80CD8008, 0x80CF8008, 0x80D98008, 0x80DE1801, 0x80DF8008, 0x80E01801,
     0x80E18008, 0x80E38008, 0x80E39200, 0x80E3A202, 0x80E3A203, 0x80E78000, 0x80E78008,
     0x80F18000, 0x80F18008, 0x80F38008, 0x80F78008, 0x81318008, 0x81338008, 0x813B8008,
     0x81478008, 0x81578008, 0x815F8008, 0x81938008, 0x81958008, 0x81978008});

std::vector<CodeValue> read_codes(const Field& list) {
  std::vector<CodeValue> codes;
  for (const Field& item : list.items()) {
    const auto value = code_value(item.text());
    if (!value) item.reject(in_quotes(item.text()) + " is not a fault code; write it in hex, like 80E20207");
    codes.push_back(*value);
  }
  return codes;
}

Duration read_seconds(const Field& field, int least, int most) {
  return std::chrono::seconds(field.integer(least, most));
}

FrequencyRule read_frequency_rule(const Field& entry) {
  FrequencyRule rule{.window = read_seconds(entry["TimeWindow"], 60, 864'000),
                     .times = entry["Times"].integer(1, 100),
                     .level = entry["FaultHandling"].as(parse_name<FaultLevel>)};
  if (const Field release = entry["ReleaseTimeWindow"]) {
    rule.release_after = read_seconds(release, 60, std::numeric_limits<int>::max());
  } else if (rule.level != FaultLevel::manually_separate_npu) {
    release.require("a value is needed, unless FaultHandling is ManuallySeparateNPU");
  }
  return rule;
}

DurationRule read_duration_rule(const Field& entry) {
  const Field handling = entry["FaultHandling"];
  const DurationRule rule{.fault_timeout = read_seconds(entry["FaultTimeout"], 0, 600),
                          .recover_timeout = read_seconds(entry["RecoverTimeout"], 0, 86'400),
                          .level = handling.as(parse_name<FaultLevel>)};
  if (rule.level == FaultLevel::manually_separate_npu) {
    handling.reject("only a FaultFrequency rule can name ManuallySeparateNPU");
  }
  return rule;
}

// A code's first rule wins.
template <class Rule>
void read_section(const Field& section, Rule (*read)(const Field&), std::map<CodeValue, Rule>& rules) {
  if (section) rules.clear();
  for (const Field& entry : section.items()) {
    const Field codes = entry["EventId"];
    codes.require();
    const Rule rule = read(entry);
    for (const CodeValue code : read_codes(codes)) rules.emplace(code, rule);
  }
}

}  // namespace

std::optional<CodeValue> code_value(std::string_view text) {
  text = without_outer_spaces(text);
  if (text.starts_with("0x") || text.starts_with("0X")) text.remove_prefix(2);
  CodeValue value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value, 16);
  if (error != std::errc() || end != text.end() || value == 0) return std::nullopt;
  return value;
}

FaultRules shipped_fault_rules() {
  FaultRules rules;
  for (const CodeValue code : isolated_the_second_time) rules.frequency[code] = {.window = 24h, .times = 2};
  rules.frequency[0x80E18005] = {.window = 24h, .times = 3};
  rules.frequency[0x81078603] = {.window = 24h, .times = 5, .release_after = 48h};
  rules.relapses = {.window = 24h, .times = 3, .release_after = 48h};
  rules.duration[0x81078603] = {.fault_timeout = 20s, .recover_timeout = 60s};
  return rules;
}

void read_fault_codes(const Field& root, FaultRules& rules) {
  using enum FaultLevel;
  // The most severe comes last, and so wins a code that is listed twice.
  for (const FaultLevel level : {not_handle, sub_health, restart_request, restart_business, free_restart_npu,
                                 restart_npu, pre_separate_npu, separate_npu}) {
    const std::string name(name_of(level));
    for (const CodeValue code : read_codes(root[name + "Codes"])) rules.levels[code] = level;
    if (calls_for_reset(level)) continue;
    for (const CodeValue code : read_codes(root[name + "NetworkCodes"])) rules.network_levels[code] = level;
  }
}

void read_fault_customization(const Field& root, FaultRules& rules) {
  const Field tolerance = root["GraceTolerance"];
  if (const Field boot = tolerance["WaitDeviceResetTime"]) rules.boot_timeout = read_seconds(boot, 60, 180);
  // Waits of MindCluster's own, which have no counterpart here.
  std::ignore = tolerance["WaitProcessReadCMTime"];
  std::ignore = tolerance["WaitFaultSelfHealingTime"];
  read_section(root["FaultFrequency"], read_frequency_rule, rules.frequency);
  read_section(root["FaultDuration"], read_duration_rule, rules.duration);
}

}  // namespace npuward
