#pragma once

// Text for people. Whatever a user, a job or a tool wrote passes through here before it reaches a terminal.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace npuward {

// Drops colour and cursor sequences, and shows other control characters, bar those in `kept`, as "\x07".
std::string without_controls(std::string_view text, std::string_view kept = "\n\t");

enum class Tone { plain, strong, good, caution, bad };

struct Cell {
  Cell(std::string_view text, Tone tone = Tone::plain);
  Cell(const std::string& text) : Cell(std::string_view(text)) {}
  Cell(const char* text) : Cell(std::string_view(text)) {}
  Cell(int number) : Cell(std::to_string(number)) {}
  Cell(std::optional<int> number) : Cell(number ? std::to_string(*number) : "") {}

  std::string text;  // One line, with no control characters.
  Tone tone;
};
using Row = std::vector<Cell>;

// Builds up aligned, indented text.
class Page {
 public:
  Page();  // In colour when standard output is a terminal, unless NO_COLOR is set.
  explicit Page(bool colour) : colour_(colour) {}

  // After a blank line, unless it comes first.
  void heading(const Cell& title);
  void paragraph(std::string_view text, int indent = 0);
  // Empty cells show as "-". The last column has no padding, so it can be long.
  void table(const std::vector<std::string_view>& header, std::vector<Row> rows, int indent = 0);
  // Names and values. Those with an empty value are left out.
  void fields(std::vector<Row> rows, int indent = 0);
  // Rows as they are, in columns.
  void align(const std::vector<Row>& rows, int indent = 0);
  void blank_line() { text_ += '\n'; }

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  void append(const Cell& cell);

  bool colour_;
  std::string text_;
};

// To standard output, as it is, and at once.
void print_text(std::string_view text);
// These go to standard error.
void print_to_standard_error(std::string_view label, std::string_view text);
void print_error(std::string_view reason);
void print_warnings(const std::vector<std::string>& warnings);  // Not under --quiet.

}  // namespace npuward
