#include "health/process_table.h"

#include <algorithm>

#include "health/text.h"

namespace npuward {

Result<std::set<CardId>> parse_busy_cards(std::string_view output) {
  const auto lines = text::lines(output);
  auto line = std::ranges::find_if(lines, [](auto each) { return text::contains(each, "Process id"); });
  if (line == lines.end()) return fail("npu-smi prints no table of processes");
  std::set<CardId> busy;
  bool has_rows = false;
  bool is_closed = false;
  for (++line; line != lines.end(); ++line) {
    if (line->starts_with('+')) is_closed = has_rows;
    if (!line->starts_with('|')) continue;
    has_rows = true;
    is_closed = false;
    const auto words = text::words(*line, "| \t");
    if (!words.empty() && words[0] == "No" && text::contains(*line, "No running processes")) continue;
    const auto card = words.empty() ? std::nullopt : text::id<CardId>(words[0]);
    if (!card) return fail("npu-smi's table of processes has an unreadable row: " + text::printable(*line));
    busy.insert(*card);
  }
  if (!is_closed) return fail("npu-smi's table of processes is cut off");
  return busy;
}

bool reset_succeeded(std::string_view output) { return text::field(output, "Status") == "OK"; }

}  // namespace npuward
