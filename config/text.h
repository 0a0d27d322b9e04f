#pragma once

// Reading words as people type them: spaces and letter case are forgiven, misspellings are named.

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "config/record.h"
#include "config/result.h"

namespace npuward {

std::string_view without_outer_spaces(std::string_view text);
std::string in_lower_case(std::string_view text);
bool same_word(std::string_view typed, std::string_view word);
// In double quotes, with invisible characters spelt out, and cut short if it would swamp a message.
std::string in_quotes(std::string_view text);

// `; did you mean "x"?` when one of the words is close to what was typed, else empty.
std::string suggestion(std::string_view typed, std::span<const std::string_view> words);

Result<int> parse_integer(std::string_view text, int least, int most);
// The items between commas, without their outer spaces.
std::vector<std::string_view> split_list(std::string_view list);
// The whole numbers in a list such as "0, 1,2". Anything else in it is left out.
std::vector<int> parse_integers(std::string_view list);
// on, true or yes; off, false or no.
Result<bool> parse_switch(std::string_view text);
// The position of the typed word among `words`.
Result<std::size_t> parse_word(std::string_view typed, std::span<const std::string_view> words);

// Any enum with NPUWARD_NAMES, such as parse_name<SubHealthyStrategy>("GraceExit").
template <NamedEnum Enum>
Result<Enum> parse_name(std::string_view typed) {
  const auto position = parse_word(typed, names_of(Enum{}));
  if (!position) return fail(position.error());
  return static_cast<Enum>(*position);
}

template <NamedEnum Enum>
std::vector<std::string_view> names_in(const std::vector<Enum>& values) {
  std::vector<std::string_view> names;
  names.reserve(values.size());
  for (const Enum value : values) names.push_back(name_of(value));
  return names;
}

}  // namespace npuward
