#include "health/chip_mapping.h"

#include "health/text.h"

namespace npuward {
namespace {

// Labels hold blanks themselves, but each ends in "ID" or "Name".
std::vector<std::string> columns_of(std::string_view header) {
  std::vector<std::string> columns(1);
  for (const std::string_view word : text::words(header)) {
    columns.back() += word;
    if (word.ends_with("ID") || word == "Name") columns.emplace_back();
  }
  columns.pop_back();
  return columns;
}

}  // namespace

Result<ChipMapping> parse_chip_mapping(std::string_view output) {
  ChipMapping mapping;
  std::vector<std::string> columns;
  for (const std::string_view line : text::lines(output)) {
    if (line.starts_with("NPU ID")) columns = columns_of(line);
    const auto values = text::words(line);
    if (columns.empty() || values.empty() || !text::number(values.front())) continue;
    if (values.size() < columns.size()) return fail("a row is cut off: " + text::printable(line));

    std::map<std::string, std::string_view> fields;
    for (std::size_t index = 0; index < columns.size(); ++index) fields[columns[index]] = values[index];
    if (fields["ChipName"] == "Mcu" || fields["ChipLogicID"] == "-" || fields["ChipPhy-ID"] == "-") continue;
    const auto card = text::id<CardId>(fields["NPUID"]);
    const auto chip = text::id<ChipId>(fields["ChipID"]);
    if (!card || !chip) return fail("a row is unreadable: " + text::printable(line));
    mapping[{*card, *chip}] = {text::id<LogicId>(fields["ChipLogicID"]),
                               text::id<PhysicalId>(fields["ChipPhy-ID"])};
  }
  if (mapping.empty()) return fail("it maps no chips");
  return mapping;
}

}  // namespace npuward
