#include "daemon/agent/node_labels.h"

#include <fmt/format.h>
#include <sys/utsname.h>

#include "daemon/io/files.h"
#include "health/hccn.h"

namespace npuward {

Labels read_node_labels(const AgentSettings& settings) {
  utsname system{};
  ::uname(&system);
  Labels labels{{"host-arch", std::string_view(system.machine) == "x86_64" ? "huawei-x86" : "huawei-arm"}};
  if (const std::filesystem::path runtime = settings.containers.runtime; !runtime.empty())
    labels.emplace(runtime_label, runtime.filename());
  const NetworkSettings& network = settings.health.network;
  if (network.hccn_tool.empty()) return labels;
  std::vector<std::string> addresses;
  for (const auto& [port, conf] : parse_hccn_conf(read_file(network.conf).value_or(""))) {
    if (static_cast<int>(port) >= most_npus_per_replica) break;
    addresses.resize(static_cast<std::size_t>(port));
    addresses.push_back(conf.address);
  }
  if (!addresses.empty()) labels["npuward.io/device-ips"] = fmt::to_string(fmt::join(addresses, ","));
  return labels;
}

}  // namespace npuward
