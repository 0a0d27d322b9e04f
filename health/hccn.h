#pragma once

// What hccn_tool and /etc/hccn.conf say of the chips' own network ports.

#include <map>
#include <string>
#include <string_view>

#include "config/result.h"
#include "config/time.h"
#include "health/ids.h"

namespace npuward {

struct PortConf {
  std::string address;
  bool has_detect_address = false;  // Without one, -net_health has nobody to ask.
  bool operator==(const PortConf&) const = default;
};
using HccnConf = std::map<PhysicalId, PortConf>;

// The ports that have an address.
HccnConf parse_hccn_conf(std::string_view content);

Result<bool> parse_link_is_up(std::string_view output);        // -link -g
Result<bool> parse_net_is_reachable(std::string_view output);  // -net_health -g
// How often the link went down within `window`, by the device's own clock. -link_stat -g
Result<int> parse_link_downs(std::string_view output, Duration window);

}  // namespace npuward
