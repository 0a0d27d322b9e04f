#pragma once

// The API's JSON into records, behind a header that is cheap to include.

#include <string_view>

#include "config/result.h"
#include "recovery/kube/objects.h"

namespace npuward::kube {

// For the types of objects.h. For another, include decode_definition.h in one source file and instantiate it.
template <class Object>
Result<Object> decode(std::string_view json);

// An object whose kind only the receiver knows.
struct RawObject {
  Metadata metadata;
  std::string json;
};

struct Page {
  std::vector<RawObject> items;
  std::string resource_version;
  std::string next;  // Empty on the last page.
};
Result<Page> decode_page(std::string_view json);

struct WatchEvent {
  std::string type;  // ADDED, MODIFIED, DELETED, BOOKMARK or ERROR.
  RawObject object;
};
Result<WatchEvent> decode_watch_event(std::string_view json);

// What the body of a failure says to people.
std::string message_in(std::string_view body);

}  // namespace npuward::kube
