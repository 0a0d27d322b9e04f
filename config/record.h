#pragma once

#include <array>
#include <boost/describe/class.hpp>
#include <cstddef>
#include <optional>
#include <string_view>

// Lists a struct's fields, which makes it comparable and serialisable (config/json.h).
// The structured binding stops the build when a field is missing from the list.
#define NPUWARD_RECORD(Type, ...)                                                            \
  bool operator==(const Type&) const = default;                                              \
  void every_field_is_listed() const { [[maybe_unused]] const auto& [__VA_ARGS__] = *this; } \
  BOOST_DESCRIBE_CLASS(Type, (), (__VA_ARGS__), (), ())

// Gives an enum's values, in order, the names that users and peers see.
#define NPUWARD_NAMES(Enum, ...) \
  constexpr auto names_of(Enum) { return std::to_array<std::string_view>({__VA_ARGS__}); }

namespace npuward {

template <class Enum>
concept NamedEnum = requires(Enum value) { names_of(value); };

template <NamedEnum Enum>
constexpr std::string_view name_of(Enum value) {
  return names_of(value).at(static_cast<std::size_t>(value));
}

template <NamedEnum Enum>
constexpr std::optional<Enum> named(std::string_view name) {
  const auto names = names_of(Enum{});
  for (std::size_t index = 0; index < names.size(); ++index) {
    if (names.at(index) == name) return static_cast<Enum>(index);
  }
  return std::nullopt;
}

}  // namespace npuward
