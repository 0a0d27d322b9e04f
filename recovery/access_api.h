#pragma once

// What is asked of the controller about keys. api.h adds these to its requests and replies.

#include <string>
#include <variant>
#include <vector>

#include "config/settings.h"

namespace npuward {

struct KeyView {
  std::string name;
  Access access = Access::viewer;
  std::string key;  // Public.
  NPUWARD_RECORD(KeyView, name, access, key)
};

struct KeyList {
  static constexpr std::string_view type = "keys";
  std::vector<KeyView> keys;
  NPUWARD_RECORD(KeyList, keys)
};

struct ListKeys {
  static constexpr std::string_view type = "listKeys";
  using Answer = KeyList;
};

using AccessRequest = std::variant<ListKeys>;
using AccessReply = std::variant<KeyList>;

// For the audit log. Empty if the request changes nothing.
std::string describe_change(const AccessRequest& request);

}  // namespace npuward
