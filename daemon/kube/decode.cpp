#include "config/text.h"
#include "daemon/kube/decode_definition.h"

namespace npuward::kube {
namespace {

void drop_nulls(Json& json) {
  if (!json.is_structured()) return;
  for (auto item = json.begin(); item != json.end();) {
    drop_nulls(*item);
    item = item->is_null() ? json.erase(item) : std::next(item);
  }
}

RawObject raw_object(Json& json) {
  RawObject object;
  if (json.contains("metadata")) {
    json["metadata"].erase("managedFields");
    read_json(json["metadata"], object.metadata);
  }
  object.json = json.dump();
  return object;
}

}  // namespace

Json parse_object(std::string_view json) {
  Json parsed = Json::parse(json);
  drop_nulls(parsed);
  return parsed;
}

Result<Page> decode_page(std::string_view json) {
  return reading(json, [](Json& list) {
    Page page{.resource_version = list.at("metadata").value("resourceVersion", ""),
              .next = list.at("metadata").value("continue", "")};
    for (Json& item : list["items"]) page.items.push_back(raw_object(item));
    return page;
  });
}

Result<WatchEvent> decode_watch_event(std::string_view json) {
  return reading(json, [](Json& event) {
    return WatchEvent{event.at("type").get<std::string>(), raw_object(event.at("object"))};
  });
}

std::string message_in(std::string_view body) {
  return reading(body, [](const Json& status) { return status.at("message").get<std::string>(); })
      .value_or(in_quotes(without_outer_spaces(body)));
}

template Result<Node> decode(std::string_view);
template Result<Pod> decode(std::string_view);
template Result<Lease> decode(std::string_view);
template Result<AnyObject> decode(std::string_view);
template Result<DataObject> decode(std::string_view);

}  // namespace npuward::kube
