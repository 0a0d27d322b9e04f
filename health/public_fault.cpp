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

OutsideFault read_fault(const Field& entry, std::optional<FaultLevel> unlisted_level) {
  const Assertion assertion = entry["assertion"].as(parse_name<Assertion>);
  OutsideFault outside{.id = entry["faultId"].word(), .clears = assertion == Assertion::recover};
  // To clear with no id would clear all of the node's faults.
  if (outside.id.empty()) entry["faultId"].reject("a value is needed");
  if (outside.clears) return outside;
  if (assertion == Assertion::once) outside.lasts = one_off_lasts;
  outside.fault = entry["faultCode"].as([&](const std::string& code) {
    auto listed = outside_fault(code, std::nullopt);
    return listed ? listed : outside_fault(code, unlisted_level);
  });
  if (const Field description = entry["description"]; description && !description.word().empty())
    outside.fault.meaning = description.word();
  return outside;
}

std::vector<PublicFault> read_message(const Field& message, std::optional<FaultLevel> unlisted_level) {
  std::vector<PublicFault> faults;
  for (const Field& entry : items_of(message["faults"], most_faults)) {
    const OutsideFault outside = read_fault(entry, unlisted_level);
    for (const Field& influence : items_of(entry["influence"], most_influences)) {
      influence["nodeName"].require("a node's name is needed; nodes are not known by nodeSN here");
      PublicFault& fault = faults.emplace_back(PublicFault{outside});
      fault.outside.node = influence["nodeName"].word();
      // A slip in this key would widen the fault to the whole node.
      const Field devices = influence["deviceIds"];
      if (!devices) devices.refuse_misspelling();
      for (const Field& device : devices.items()) fault.devices.push_back(PhysicalId{device.integer(0, 31)});
    }
  }
  return faults;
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

std::vector<PublicFault> read_public_faults(const Field& document, std::optional<FaultLevel> unlisted_level) {
  const Field kind = document["kind"];
  if (!kind || !same_word(kind.text(), "ConfigMap")) return read_message(document, unlisted_level);
  const Field message = document["data"]["PublicFault"];
  std::vector<PublicFault> faults;
  const auto read = read_yaml(message.text(), "its text", [&](const std::vector<Field>& inner) {
    if (inner.size() > 1) inner[1].reject("it can hold only one message");
    faults = read_message(inner.front(), unlisted_level);
  });
  if (!read) message.reject(read.error());
  return faults;
}

Result<OutsideFault> locate(const PublicFault& fault, const std::vector<ChipHealth>& chips) {
  OutsideFault outside = fault.outside;
  for (const PhysicalId device : fault.devices) {
    const auto chip = std::ranges::find(chips, device, &ChipHealth::physical_id);
    // The two numberings usually agree, which is all there is to go by until a node has reported.
    if (chips.empty()) {
      outside.chips.push_back(LogicId{static_cast<int>(device)});
    } else if (chip != chips.end()) {
      outside.chips.push_back(chip->logic_id);
    } else if (!outside.clears) {
      return fail(outside.node + " has no chip with the physical id " +
                  std::to_string(static_cast<int>(device)));
    }
  }
  return outside;
}

}  // namespace npuward
