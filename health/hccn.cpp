#include "health/hccn.h"

#include <algorithm>
#include <ctime>

#include "config/text.h"
#include "health/text.h"

namespace npuward {
namespace {

// "Wed Jun  7 10:08:28 2023". Only differences are used, so the time zone does not matter.
std::optional<std::time_t> read_time(std::string_view line) {
  std::tm parts{};
  if (::strptime(std::string(text::trim(line)).c_str(), "%a %b %d %T %Y", &parts) == nullptr)
    return std::nullopt;
  return ::timegm(&parts);
}

}  // namespace

HccnConf parse_hccn_conf(std::string_view content) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  if (content.starts_with(byte_order_mark)) content.remove_prefix(byte_order_mark.size());
  HccnConf ports;
  for (const std::string_view line : text::lines(content)) {
    const auto sides = text::split(line.substr(0, line.find('#')), '=');
    if (sides.size() != 2) continue;
    const auto key = text::split(without_outer_spaces(sides[0]), '_');
    const auto port = key.size() == 2 ? text::id<PhysicalId>(key[1]) : std::nullopt;
    const std::string_view value = without_outer_spaces(sides[1]);
    if (!port || value.empty() || value == "0.0.0.0") continue;
    if (same_word(key[0], "address")) ports[*port].address = text::printable(value);
    if (same_word(key[0], "IPv6address") && value != "::" && ports[*port].address.empty()) {
      ports[*port].address = text::printable(value);
    }
    if (same_word(key[0], "netdetect")) ports[*port].has_detect_address = true;
  }
  std::erase_if(ports, [](const auto& port) { return port.second.address.empty(); });
  return ports;
}

Result<bool> parse_link_is_up(std::string_view output) {
  const std::string_view status = text::field(output, "link status");
  if (status != "UP" && status != "DOWN") return fail("it has no link status");
  return status == "UP";
}

Result<bool> parse_net_is_reachable(std::string_view output) {
  const std::string_view status = text::field(output, "net health status");
  // The port has not tried yet, or is just being given an address to try.
  if (status.empty() || status == "Init" || status == "Detect ip set") return fail("it has no result");
  return status == "Success";
}

Result<int> parse_link_downs(std::string_view output, Duration window) {
  std::optional<std::time_t> now;
  int downs = 0;
  for (std::string_view line : text::lines(output)) {
    if (line.starts_with('[')) line.remove_prefix(line.find(']') + 1);
    if (line.starts_with("current time")) now = read_time(line.substr(line.find(':') + 1));
    const auto then = line.ends_with("LINK DOWN") ? read_time(line) : std::nullopt;
    if (now && then && *then <= *now && std::chrono::seconds(*now - *then) <= window) ++downs;
  }
  if (!now) return fail("it has no current time");
  return downs;
}

}  // namespace npuward
