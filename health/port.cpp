#include "health/port.h"

#include <algorithm>

#include "health/catalog.h"
#include "health/escalation.h"

namespace npuward {

void Port::on_conf(const HccnConf& conf, PhysicalId id) {
  const auto own = conf.find(id);
  if (own == conf.end()) {
    // A host that gives no port an address does not use them.
    *this = {.misconfigured = conf.empty() ? "" : "has no address in hccn.conf, as other ports do"};
    return;
  }
  const auto address = [](const auto& port) { return port.second.address; };
  const bool is_shared = std::ranges::count(conf, own->second.address, address) > 1;
  misconfigured = is_shared ? "shares its address in hccn.conf with another" : "";
  if (!own->second.has_detect_address) unreachable = {};
}

void Port::on_reading(const NetworkSettings& settings, const PortReading& reading) {
  if (reading.link_up) link_down = !*reading.link_up;
  if (reading.reachable) unreachable.follow(!*reading.reachable);
  if (reading.recent_downs) flapping = *reading.recent_downs >= (flapping ? 1 : settings.flaps);
}

void Port::add_faults(ChipHealth& chip) const {
  if (link_down && std::ranges::count(chip.faults, link_down_code, &Fault::code) == 0) {
    chip.faults.push_back(*look_up_fault(link_down_code));
  }
  const auto add = [&](const std::string& what) {
    chip.faults.push_back({.meaning = "its network port " + what});
    chip.network_unhealthy = true;
  };
  if (!misconfigured.empty()) add(misconfigured);
  if (unreachable.on) add("cannot reach its detection address");
  if (flapping) add("is flapping");
}

}  // namespace npuward
