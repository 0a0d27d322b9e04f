#pragma once

#include <string>

#include "config/result.h"

namespace npuward {

struct Route {
  std::string own_address;  // Ours, as that host would see it.
  bool is_local = false;    // That host is this one.
};

// Sends nothing, but may wait for a name to resolve.
Result<Route> route_to(const std::string& host);

}  // namespace npuward
