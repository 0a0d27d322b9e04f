#include "health/chip_counters.h"

#include <algorithm>
#include <set>

#include "health/text.h"

namespace npuward {

// "Chip ID" opens a chip's block on some drivers and closes it on others, so a repeated key divides them.
Result<std::map<ChipId, EccCounts>> parse_ecc(std::string_view output) {
  std::vector<EccCounts> blocks;
  std::vector<ChipId> ids;
  std::set<std::string_view> keys_of_block;
  for (const auto& [key, value] : text::fields(output)) {
    if (const auto id = text::id<ChipId>(value); id && key == "Chip ID") ids.push_back(*id);
    const bool counts_errors = key.ends_with("Single Bit Aggregate Total Err Cnt");
    if (!counts_errors && !key.ends_with("Isolated Pages Count")) continue;
    if (blocks.empty() || !keys_of_block.insert(key).second) {
      blocks.emplace_back();
      keys_of_block = {key};
    }
    // The driver prints all ones for a counter that it cannot read.
    const auto count = text::number<std::uint32_t>(value);
    if (value == "NA") continue;
    if (!count || *count == UINT32_MAX) return fail("it has an unreadable count: " + text::printable(value));
    (counts_errors ? blocks.back().corrected : blocks.back().retired_pages) += *count;
  }
  if (ids.empty()) ids.emplace_back();
  if (blocks.size() != ids.size()) return fail("it has no ECC counts for each chip");
  std::map<ChipId, EccCounts> counts;
  for (std::size_t index = 0; index < ids.size(); ++index) counts[ids[index]] = blocks[index];
  return counts;
}

Result<int> parse_hccs_lanes(std::string_view output) {
  const std::string_view lanes = text::field(output, "hccs link lane list");
  if (!lanes.starts_with('[') || !lanes.ends_with(']') ||
      lanes.find_first_not_of("[01 \t]") != std::string_view::npos) {
    return fail("it has no list of lanes");
  }
  return static_cast<int>(std::ranges::count(lanes, '1'));
}

}  // namespace npuward
