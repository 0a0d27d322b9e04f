#pragma once

// What the parsers of tool output share. Every view points into the text that was given.

#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace npuward::text {

inline constexpr std::string_view blanks = " \t\r\n";

std::string_view trim(std::string_view text);
// Keeps empty parts.
std::vector<std::string_view> split(std::string_view text, char separator);
// Trimmed, and without the blank ones.
std::vector<std::string_view> lines(std::string_view text);
std::vector<std::string_view> words(std::string_view text, std::string_view separators = blanks);
// From the start of `first` to the end of `last`, which are parts of one text.
std::string_view span(std::string_view first, std::string_view last);
bool contains(std::string_view text, std::string_view part);

// The "key : value" lines, trimmed. One that lacks its line end may have been cut short, and is left out.
std::vector<std::pair<std::string_view, std::string_view>> fields(std::string_view text);
// The first such value, or nothing.
std::string_view field(std::string_view text, std::string_view key);

// One short line of ASCII. A broken tool may print anything, and its words end up in JSON and on terminals.
std::string printable(std::string_view text);

// Absent unless the whole text is a number.
template <class Number = int>
std::optional<Number> number(std::string_view text, int base = 10) {
  Number value{};
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value, base);
  if (error != std::errc() || stop != end) return std::nullopt;
  return value;
}

// Absent for "-", "NA" and -1.
template <class Id>
std::optional<Id> id(std::string_view text) {
  const int value = number(text).value_or(-1);
  return value >= 0 ? std::optional(Id{value}) : std::nullopt;
}

}  // namespace npuward::text
