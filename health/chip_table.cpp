// The table has a header of one or two rows, and as many rows for each chip. Bars divide a row into cells,
// and blanks divide a cell into columns. Which columns exist, and where, depends on the chip and the driver.

#include "health/chip_table.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <span>

#include "health/text.h"

namespace npuward {
namespace {

using Texts = std::vector<std::string_view>;
using Lines = std::span<const std::string_view>;
// A chip's values, by the name of their column in lower case and without its unit.
using Fields = std::map<std::string, std::string_view>;

constexpr std::size_t chips_max = 256;
constexpr std::size_t line_length_max = 1000;

bool is_rule(std::string_view line) {
  return line != "|" && line.find_first_not_of("+-=|") == std::string_view::npos;
}

// Rules and rows. Log lines may come before, after and between them.
Texts table_lines(std::string_view output) {
  Texts lines = text::lines(output);
  std::erase_if(lines, [](std::string_view line) {
    return line.size() > line_length_max || (!line.starts_with('|') && !is_rule(line));
  });
  return lines;
}

// None, if the row is not closed.
Texts cells_of(std::string_view row) {
  return row.size() > 1 && row.ends_with('|') ? text::split(row.substr(1, row.size() - 2), '|') : Texts();
}

// A cell's words, those that `belong_together` picks being one.
template <class Predicate>
Texts phrases_of(std::string_view cell, Predicate belong_together) {
  Texts phrases;
  for (const std::string_view word : text::words(cell)) {
    if (!phrases.empty() && belong_together(phrases.back(), word)) {
      phrases.back() = text::span(phrases.back(), word);
    } else {
      phrases.push_back(word);
    }
  }
  return phrases;
}

// "NPU ID" is one label, and a metric's runs up to its unit: "NPU Util(%)".
Texts labels_of(std::string_view cell) {
  return phrases_of(cell, [](std::string_view before, std::string_view word) {
    const bool adjacent = before.data() + before.size() + 1 == word.data();
    return word == "ID" || (adjacent && !before.ends_with(')') && word.ends_with(')'));
  });
}

// "3438 / 65536" and "64293/ 65536" are each one value.
Texts values_of(std::string_view cell) {
  return phrases_of(cell, [](std::string_view before, std::string_view word) {
    return before.ends_with('/') || word.starts_with('/');
  });
}

std::string column_name(std::string_view label) {
  std::string name(text::trim(label.substr(0, label.find('('))));
  std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return name.ends_with(" id") ? name.substr(0, name.size() - 3) : name;
}

// Values follow the order of their labels, since they often stray from under them. Only when some are
// blank does position decide.
void read_cell(std::string_view header, std::string_view cell, Fields& fields) {
  const Texts labels = labels_of(header);
  const Texts values = values_of(cell);
  if (labels.empty()) return;
  for (std::size_t index = 0; index < values.size(); ++index) {
    const std::string_view value = values[index];
    const auto distance = [&](std::string_view label) {
      return std::abs((label.data() - header.data()) - (value.data() - cell.data()));
    };
    const std::string_view label = values.size() < labels.size()
                                       ? *std::ranges::min_element(labels, {}, distance)
                                       : labels[std::min(index, labels.size() - 1)];
    const auto [field, is_new] = fields.emplace(column_name(label), value);
    if (!is_new && index >= labels.size() && field->first == "name") {
      field->second = text::span(values[labels.size() - 1], value);
    }
  }
}

auto unreadable(std::string_view row) {
  return fail(fmt::format("its table has a row that is cut off or unreadable: {}", text::printable(row)));
}

Result<Fields> read_fields(Lines header, Lines rows) {
  Fields fields;
  for (std::size_t row = 0; row < header.size(); ++row) {
    if (row == rows.size() || is_rule(rows[row])) return unreadable(rows.front());
    const Texts header_cells = cells_of(header[row]);
    const Texts cells = cells_of(rows[row]);
    if (cells.size() != header_cells.size()) return unreadable(rows[row]);
    for (std::size_t cell = 0; cell < cells.size(); ++cell)
      read_cell(header_cells[cell], cells[cell], fields);
  }
  return fields;
}

// Absent for "NA", "-" and a column that the layout lacks.
std::optional<int> metric(std::string_view value) {
  return text::number(text::trim(value.substr(0, value.find('.'))));
}

void read_memory(Fields& fields, ChipHealth& chip) {
  for (const char* column : {"hbm-usage", "memory-usage", "ddr-usage"}) {
    const Texts parts = text::split(fields[column], '/');
    const int total = metric(parts.back()).value_or(0);
    if (parts.size() < 2 || total <= 0) continue;
    chip.memory_used_mb = metric(parts.front());
    chip.memory_total_mb = total;
    return;
  }
}

Result<TableChip> read_chip(Lines header, Lines rows) {
  auto read = read_fields(header, rows);
  if (!read) return fail(read.error());
  Fields& fields = *read;
  const bool has_chip_ids = std::ranges::any_of(header, [](auto row) { return text::contains(row, "Chip"); });
  const auto card = text::id<CardId>(fields["npu"]);
  const auto chip = has_chip_ids ? text::id<ChipId>(fields["chip"]) : ChipId{0};
  // A health word in place of a bus id means that a row was lost, and two chips' rows have met.
  if (!card || !chip || fields["health"].empty() || severity_of(fields["bus-id"])) {
    return unreadable(rows.front());
  }
  ChipHealth measured{.card = *card,
                      .chip = *chip,
                      .name = text::printable(fields["name"]),
                      .health = text::printable(fields["health"]),
                      .temperature_c = metric(fields["temp"]),
                      .aicore_percent = metric(fields[fields.contains("aicore") ? "aicore" : "npu util"])};
  read_memory(fields, measured);
  return TableChip{.measured = std::move(measured),
                   .numbers = {text::id<LogicId>(fields["device"]), text::id<PhysicalId>(fields["phy-id"])},
                   .queried_by_card = !has_chip_ids};
}

// `rules` lie between a chip and `row`. The process table opens with a rule of its own, and may be cut short.
bool ends_chips(Lines rules, std::string_view row) {
  const std::string_view content = text::trim(row.substr(1));
  const bool numbered = !content.empty() && std::isdigit(static_cast<unsigned char>(content.front())) != 0;
  return !numbered && (rules.size() > 1 || text::contains(row, "rocess"));
}

Result<std::vector<TableChip>> read_chips(Lines header, Lines rest, bool ends_in_mid_line) {
  std::vector<TableChip> chips;
  while (true) {
    const Lines rules(rest.begin(), std::ranges::find_if_not(rest, is_rule));
    rest = rest.subspan(rules.size());
    if (rest.empty() && rules.size() == 1 && ends_in_mid_line && rules[0].size() < header[0].size()) {
      return fail("its table is cut off");
    }
    if (rest.empty() || ends_chips(rules, rest.front())) break;
    auto chip = read_chip(header, rest);
    if (!chip) return fail(chip.error());
    const auto address_of = [](const TableChip& listed) { return listed.measured.address(); };
    if (std::ranges::find(chips, address_of(*chip), address_of) != chips.end()) {
      return fail("its table lists a chip twice: " + text::printable(rest.front()));
    }
    if (chips.size() == chips_max) return fail(fmt::format("its table lists more than {} chips", chips_max));
    chips.push_back(std::move(*chip));
    rest = rest.subspan(header.size());
  }
  if (chips.empty()) return fail("its table lists no chips");
  return chips;
}

}  // namespace

Result<std::vector<TableChip>> parse_chip_table(std::string_view output) {
  const Texts lines = table_lines(output);
  const auto header = std::ranges::find_if(lines, [](auto line) { return text::contains(line, "Health"); });
  const auto body = std::find_if(header, lines.end(), is_rule);
  if (lines.empty()) return fail("it printed no table");
  if (body == lines.end()) return fail("its table is cut off, or has no Health column");
  return read_chips(Lines(header, body), Lines(body, lines.end()),
                    lines.back().data() + lines.back().size() == output.data() + output.size());
}

}  // namespace npuward
