#pragma once

// Costly to compile: include it from source files only.

#include "config/json.h"
#include "daemon/kube/decode.h"

namespace npuward::kube {

// Without nulls, which the API uses for "absent".
// Throws a std::exception for anything but JSON.
Json parse_object(std::string_view json);

template <class Read>
auto reading(std::string_view json, Read read) -> Result<decltype(read(std::declval<Json&>()))> {
  try {
    Json parsed = parse_object(json);
    return read(parsed);
  } catch (const std::exception& error) {
    return fail(std::string("cannot read an answer of the Kubernetes API: ") + error.what());
  }
}

template <class Object>
Result<Object> decode(std::string_view json) {
  return reading(json, [](const Json& parsed) {
    Object object;
    read_json(parsed, object);
    return object;
  });
}

}  // namespace npuward::kube
