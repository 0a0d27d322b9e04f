#include "config/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <limits>
#include <numeric>

namespace npuward {
namespace {

constexpr std::size_t longest_quotation = 80;

// Text pasted from web pages and Chinese input methods brings the last three.
constexpr auto spaces =
    std::to_array<std::string_view>({" ", "\t", "\r", "\n", "\u00A0", "\u200B", "\u3000"});

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t column = 1; column < row.size(); ++column) {
      const std::size_t replaced = diagonal + (letter == to[column - 1] ? 0 : 1);
      diagonal = row[column];
      row[column] = std::min({replaced, row[column] + 1, row[column - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string_view without_outer_spaces(std::string_view text) {
  for (std::size_t before = 0; before != text.size();) {
    before = text.size();
    for (const std::string_view space : spaces) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

std::string in_lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return lower;
}

bool same_word(std::string_view typed, std::string_view word) {
  typed = without_outer_spaces(typed);
  return typed.size() == word.size() && in_lower_case(typed) == in_lower_case(word);
}

std::string in_quotes(std::string_view text) {
  const std::string start = fmt::format("{:.{}}", text, longest_quotation);
  return fmt::format("{:?}{}", start, start.size() < text.size() ? "..." : "");
}

std::string suggestion(std::string_view typed, std::span<const std::string_view> words) {
  const std::string lower = in_lower_case(without_outer_spaces(typed).substr(0, longest_quotation));
  std::string_view closest;
  std::size_t least = std::string::npos;
  for (const std::string_view word : words) {
    const std::size_t distance = edit_distance(lower, in_lower_case(word));
    const std::size_t tolerated = word.size() < 4 ? 1 : word.size() < 12 ? 2 : 3;
    if (distance > tolerated || distance >= least) continue;
    least = distance;
    closest = word;
  }
  return closest.empty() ? "" : "; did you mean " + in_quotes(closest) + "?";
}

Result<int> parse_integer(std::string_view text, int least, int most) {
  text = without_outer_spaces(text);
  int value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error == std::errc::invalid_argument || end != text.end()) {
    return fail(in_quotes(text) + " is not a whole number");
  }
  if (error != std::errc() || value < least || value > most) {
    return fail(fmt::format("{} is out of range; use {} to {}", in_quotes(text), least, most));
  }
  return value;
}

Result<bool> parse_switch(std::string_view text) {
  const auto is_typed = [&](std::string_view word) { return same_word(text, word); };
  if (std::ranges::any_of(std::array{"on", "true", "yes"}, is_typed)) return true;
  if (std::ranges::any_of(std::array{"off", "false", "no"}, is_typed)) return false;
  return fail(in_quotes(text) + " is neither on nor off");
}

Result<std::size_t> parse_word(std::string_view typed, std::span<const std::string_view> words) {
  const auto found = std::ranges::find_if(words, [&](auto word) { return same_word(typed, word); });
  if (found != words.end()) return found - words.begin();
  return fail(fmt::format("{} is not one of {}{}", in_quotes(without_outer_spaces(typed)),
                          fmt::join(words, ", "), suggestion(typed, words)));
}

std::vector<std::string_view> split_list(std::string_view list) {
  std::vector<std::string_view> items;
  while (!list.empty()) {
    const std::string_view item = list.substr(0, list.find(','));
    items.push_back(without_outer_spaces(item));
    list.remove_prefix(std::min(item.size() + 1, list.size()));
  }
  return items;
}

std::vector<int> parse_integers(std::string_view list) {
  std::vector<int> numbers;
  for (const std::string_view item : split_list(list)) {
    if (const auto number = parse_integer(item, 0, std::numeric_limits<int>::max()))
      numbers.push_back(*number);
  }
  return numbers;
}

}  // namespace npuward
