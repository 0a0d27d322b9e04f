#include <fmt/format.h>

#include "drill/simulated_smi.h"
#include "health/text.h"

namespace npuward {

SimulatedAnswer answer_as_hccn_tool(const SimulatedNpus& npus, const std::vector<std::string>& arguments) {
  const bool is_query = arguments.size() == 4 && arguments[0] == "-i" && arguments[3] == "-g";
  const std::size_t id = is_query ? text::number<std::size_t>(arguments[1]).value_or(SIZE_MAX) : SIZE_MAX;
  if (id >= npus.chips.size() || npus.chips[id].missing) return {"Cmd execute failed!\n", 1};
  const SimulatedChip& chip = npus.chips[id];
  if (arguments[2] == "-link") return {fmt::format("link status: {}\n", chip.link_up ? "UP" : "DOWN")};
  if (arguments[2] == "-net_health") return {fmt::format("net health status: {}\n", chip.net_health)};
  if (arguments[2] != "-link_stat") return {"Cmd execute failed!\n", 1};
  std::string output = fmt::format(
      "[device {0}]current time        : Mon Jan  5 12:00:59 2026\n"
      "[device {0}]link change records :\n",
      id);
  for (int flap = 0; flap < chip.link_flaps; ++flap) {
    for (const char* change : {"UP", "DOWN"}) {
      output += fmt::format("[device {}]    Mon Jan  5 12:00:{:02} 2026    LINK {}\n", id,
                            std::max(58 - flap, 0), change);
    }
  }
  return {output};
}

}  // namespace npuward
