#include "cli/terminal.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "cli/command_line.h"
#include "cli/verbosity.h"
#include "daemon/io/files.h"
#include "health/text.h"

namespace npuward {
namespace {

constexpr std::size_t column_gap = 2;
constexpr auto tone_codes =
    std::to_array<std::string_view>({"", "\033[1m", "\033[32m", "\033[33m", "\033[31m"});

// The length of the colour or cursor sequence that starts the text, or 0.
std::size_t sequence_length(std::string_view text) {
  if (!text.starts_with("\033[")) return 0;
  const auto end = text.find_first_not_of("0123456789;:?", 2);
  return end != std::string_view::npos && text[end] >= '@' && text[end] <= '~' ? end + 1 : 0;
}

// U+0080 to U+009F are controls too.
bool starts_with_c1(std::string_view text) {
  return text.size() > 1 && text[0] == '\xC2' && (static_cast<unsigned char>(text[1]) & 0xE0U) == 0x80U;
}

// In terminal columns, where a Chinese character takes two.
std::size_t width_of(const std::string& text) {
  const std::size_t most = 2 * text.size();
  return most - (fmt::formatted_size("{:<{}}", text, most) - text.size());
}

}  // namespace

std::string without_controls(std::string_view text, std::string_view kept) {
  std::string shown;
  while (!text.empty()) {
    std::size_t length = sequence_length(text);
    if (length == 0) {
      length = starts_with_c1(text) ? 2 : 1;
      const auto byte = static_cast<unsigned char>(text[length - 1]);
      const bool is_control = length == 2 || byte < ' ' || byte == 0x7F;
      if (is_control && kept.find(text.front()) == std::string_view::npos) {
        shown += fmt::format("\\x{:02x}", byte);
      } else {
        shown += text.front();
      }
    }
    text.remove_prefix(length);
  }
  return shown;
}

Cell::Cell(std::string_view text, Tone tone) : text(without_controls(text, "\n\r\t")), tone(tone) {
  std::ranges::replace_if(
      this->text, [](char letter) { return letter == '\n' || letter == '\r' || letter == '\t'; }, ' ');
}

Page::Page() : colour_(::isatty(STDOUT_FILENO) != 0 && std::getenv("NO_COLOR") == nullptr) {}

void Page::append(const Cell& cell) {
  if (colour_ && cell.tone != Tone::plain) {
    text_.append(tone_codes.at(static_cast<std::size_t>(cell.tone))).append(cell.text).append("\033[0m");
  } else {
    text_ += cell.text;
  }
}

void Page::heading(const Cell& title) {
  if (!text_.empty()) blank_line();
  append({title.text, Tone::strong});
  text_ += '\n';
}

void Page::paragraph(std::string_view text, int indent) {
  text = text.substr(0, text.find_last_not_of("\r\n") + 1);
  if (text.empty()) return;
  for (std::string_view line : text::split(text, '\n')) {
    // As on a terminal, only the last state of a progress bar remains.
    line = line.substr(0, line.find_last_not_of('\r') + 1);
    line = line.substr(line.rfind('\r') + 1);
    text_.append(line.empty() ? 0 : indent, ' ').append(without_controls(line)).append("\n");
  }
}

void Page::align(const std::vector<Row>& rows, int indent) {
  std::vector<std::size_t> widths;
  for (const Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t column = 0; column + 1 < row.size(); ++column) {
      widths[column] = std::max(widths[column], width_of(row[column].text));
    }
  }
  for (const Row& row : rows) {
    text_.append(indent, ' ');
    for (std::size_t column = 0; column < row.size(); ++column) {
      append(row[column]);
      if (column + 1 < row.size())
        text_.append(widths[column] - width_of(row[column].text) + column_gap, ' ');
    }
    text_ += '\n';
  }
}

void Page::table(const std::vector<std::string_view>& header, std::vector<Row> rows, int indent) {
  for (Row& row : rows) {
    for (Cell& cell : row) {
      if (cell.text.empty()) cell.text = "-";
    }
  }
  Row& titles = *rows.emplace(rows.begin());
  for (const std::string_view title : header) titles.emplace_back(title, Tone::strong);
  align(rows, indent);
}

void Page::fields(std::vector<Row> rows, int indent) {
  std::erase_if(rows, [](const Row& row) { return row.back().text.empty(); });
  for (Row& row : rows) row.front().text += row.front().text.empty() ? "" : ":";
  align(rows, indent);
}

void print_text(std::string_view text) { or_exit(exit_failure, write_all(STDOUT_FILENO, text)); }

void print_to_standard_error(std::string_view label, std::string_view text) {
  // There is nowhere left to report a failure.
  std::ignore = write_all(STDERR_FILENO, fmt::format("{}: {}\n", label, without_controls(text)));
}

void print_error(std::string_view reason) { print_to_standard_error("npuward", reason); }

void print_warnings(const std::vector<std::string>& warnings) {
  if (is_quiet()) return;
  for (const std::string& warning : warnings) print_to_standard_error("warning", warning);
}

}  // namespace npuward
