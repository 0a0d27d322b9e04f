#include "health/public_fault.h"

#include <algorithm>

#include "config/text.h"
#include "health/catalog.h"

namespace npuward {
namespace {

// MindCluster's default levels for public codes.
constexpr auto harmless_codes =
    std::to_array<std::string_view>({"100001011", "200001006", "200001010", "200001011", "200001012"});
constexpr auto sub_health_codes = std::to_array<std::string_view>(
    {"010001001", "010001004", "110001010", "210001007", "210001008", "210001009", "310001005"});
constexpr auto separating_codes = std::to_array<std::string_view>(
    {"220001001", "220001002", "220001003", "220001004", "220001005", "220001006", "220001007"});

constexpr Duration one_off_lasts = 5s;
constexpr std::size_t most_faults = 100;
constexpr std::size_t most_influences = 1000;

enum class Assertion { occur, recover, once };
NPUWARD_NAMES(Assertion, "occur", "recover", "once")

std::optional<FaultLevel> public_level(std::string_view code) {
  if (std::ranges::count(harmless_codes, code) > 0) return FaultLevel::not_handle;
  if (std::ranges::count(sub_health_codes, code) > 0) return FaultLevel::sub_health;
  if (std::ranges::count(separating_codes, code) > 0) return FaultLevel::separate_npu;
  return std::nullopt;
}

std::vector<Field> items_of(const Field& list, std::size_t most) {
  list.require();
  std::vector<Field> items = list.items();
  if (items.empty() || items.size() > most)
    list.reject("1 to " + std::to_string(most) + " entries are needed");
  return items;
}

}  // namespace

Result<Fault> outside_fault(std::string_view code, std::optional<FaultLevel> level) {
  return parse_fault_code(code).and_then([&](const std::string& spelt) -> Result<Fault> {
    const auto listed = look_up_fault(spelt);
    // Public codes have nine digits, and the catalog's spelling drops a leading zero.
    const std::string in_full = spelt.size() < 9 && public_level('0' + spelt) ? '0' + spelt : spelt;
    if (!level) level = listed ? listed->level : public_level(in_full);
    if (!level) return fail(std::string(code) + " has no known level; give one with --level");
    return Fault{.code = in_full, .level = *level, .meaning = listed ? listed->meaning : ""};
  });
}

std::vector<OutsideFault> read_public_faults(const Field& message, std::optional<FaultLevel> level) {
  std::vector<OutsideFault> faults;
  for (const Field& entry : items_of(message["faults"], most_faults)) {
    const Assertion assertion = entry["assertion"].as(parse_name<Assertion>);
    OutsideFault fault{.id = entry["faultId"].word(), .clears = assertion == Assertion::recover};
    if (assertion == Assertion::once) fault.lasts = one_off_lasts;
    if (!fault.clears)
      fault.fault =
          entry["faultCode"].as([&](const std::string& code) { return outside_fault(code, level); });
    if (const Field description = entry["description"]; description && !description.word().empty())
      fault.fault.meaning = description.word();

    for (const Field& influence : items_of(entry["influence"], most_influences)) {
      influence["nodeName"].require("a node's name is needed; nodes are not known by nodeSN here");
      fault.node = influence["nodeName"].word();
      fault.chips.clear();
      for (const Field& chip : influence["deviceIds"].items())
        fault.chips.push_back(LogicId{chip.integer(0, 31)});
      faults.push_back(fault);
    }
  }
  return faults;
}

}  // namespace npuward
