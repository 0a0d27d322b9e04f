#pragma once

// JSON for every NPUWARD_RECORD. Costly to compile: include it from source files only.
//
// Keys are the field names in camelCase. Unknown keys are ignored and missing ones keep their default, so
// versions can differ. Times and durations are seconds. A variant is its alternative plus a "type" key.

#include <boost/describe/members.hpp>
#include <boost/mp11/algorithm.hpp>
#include <cctype>
#include <cmath>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string>
#include <variant>

#include "config/record.h"
#include "config/time.h"

namespace npuward {

using Json = nlohmann::ordered_json;

namespace json_detail {

inline std::string camel_case(std::string_view field) {
  std::string key;
  bool starts_word = false;
  for (const char letter : field) {
    if (letter != '_') key += starts_word ? static_cast<char>(std::toupper(letter)) : letter;
    starts_word = letter == '_';
  }
  return key;
}

template <class Field>
const std::string& key_of() {
  static const std::string key = camel_case(Field::name);
  return key;
}

template <class T>
using Fields = boost::describe::describe_members<T, boost::describe::mod_public>;

template <class T>
concept Record = boost::describe::has_describe_members<T>::value;
template <class T>
concept Optional = std::same_as<T, std::optional<typename T::value_type>>;
template <class T>
concept List = std::same_as<T, std::vector<typename T::value_type>>;
template <class T>
concept Map = std::same_as<T, std::map<std::string, typename T::mapped_type>>;
template <class T>
concept Variant = requires { std::variant_size<T>::value; };

}  // namespace json_detail

template <class T>
Json as_json(const T& value) {
  using namespace json_detail;
  if constexpr (Record<T>) {
    Json object = Json::object();
    boost::mp11::mp_for_each<Fields<T>>(
        [&]<class Field>(Field) { object[key_of<Field>()] = as_json(value.*Field::pointer); });
    return object;
  } else if constexpr (Variant<T>) {
    return std::visit(
        [](const auto& alternative) {
          Json object = Json::object();
          if constexpr (!std::is_empty_v<std::decay_t<decltype(alternative)>>) object = as_json(alternative);
          object["type"] = alternative.type;
          return object;
        },
        value);
  } else if constexpr (Optional<T>) {
    return value ? as_json(*value) : Json();
  } else if constexpr (List<T>) {
    Json array = Json::array();
    for (const auto& item : value) array.push_back(as_json(item));
    return array;
  } else if constexpr (Map<T>) {
    Json object = Json::object();
    for (const auto& [key, item] : value) object[key] = as_json(item);
    return object;
  } else if constexpr (NamedEnum<T>) {
    return name_of(value);
  } else if constexpr (std::same_as<T, Duration>) {
    return in_seconds(value);
  } else if constexpr (std::same_as<T, Time>) {
    return in_seconds(value.time_since_epoch());
  } else {
    return value;
  }
}

// Throws a std::exception when `json` has another shape.
template <class T>
void read_json(const Json& json, T& value) {
  using namespace json_detail;
  if constexpr (Record<T>) {
    if (!json.is_object()) throw std::invalid_argument("expected an object");
    boost::mp11::mp_for_each<Fields<T>>([&]<class Field>(Field) {
      if (const auto found = json.find(key_of<Field>()); found != json.end()) {
        read_json(*found, value.*Field::pointer);
      }
    });
  } else if constexpr (Variant<T>) {
    const auto& type = json.at("type").get_ref<const std::string&>();
    bool known = false;
    boost::mp11::mp_for_each<boost::mp11::mp_iota<std::variant_size<T>>>([&](auto index) {
      using Alternative = std::variant_alternative_t<index, T>;
      if (Alternative::type != type) return;
      known = true;
      [[maybe_unused]] auto& alternative = value.template emplace<index>();
      if constexpr (!std::is_empty_v<Alternative>) read_json(json, alternative);
    });
    if (!known) throw std::invalid_argument("unknown type \"" + type + "\"");
  } else if constexpr (Optional<T>) {
    value.reset();
    if (!json.is_null()) read_json(json, value.emplace());
  } else if constexpr (List<T>) {
    value.clear();
    for (const auto& item : json.get_ref<const Json::array_t&>()) read_json(item, value.emplace_back());
  } else if constexpr (Map<T>) {
    value.clear();
    for (const auto& [key, item] : json.get_ref<const Json::object_t&>()) read_json(item, value[key]);
  } else if constexpr (NamedEnum<T>) {
    const auto& name = json.get_ref<const std::string&>();
    const auto known = named<T>(name);
    if (!known) throw std::invalid_argument("unknown value \"" + name + "\"");
    value = *known;
  } else if constexpr (std::same_as<T, Duration>) {
    value = from_seconds(json.get<double>());
  } else if constexpr (std::same_as<T, Time>) {
    value = Time(from_seconds(json.get<double>()));
  } else {
    json.get_to(value);
  }
}

}  // namespace npuward
