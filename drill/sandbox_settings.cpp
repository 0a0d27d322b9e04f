#include "drill/sandbox_settings.h"

#include <fmt/core.h>
#include <netinet/in.h>
#include <pwd.h>
#include <sys/socket.h>

#include <random>

#include "config/yaml_file.h"
#include "daemon/io/files.h"
#include "daemon/wire/keys.h"

namespace npuward {
namespace {

namespace fs = std::filesystem;

// Below the ports that the kernel hands out, so that none of its connections takes ours during a restart.
constexpr int lowest_port = 20'000;
constexpr int highest_port = 32'000;
constexpr int port_tries = 100;

constexpr std::string_view controller_settings = R"(cluster: sandbox
listen: {endpoint}
stateDirectory: state
keyFile: key
nodeTimeout: 5s
nodes:
{nodes}users:
  {user}:
    key: {user_key}
    role: operator
    runAs: {user}
)";

constexpr std::string_view agent_settings = R"(node: {node}
address: 127.0.0.1
stateDirectory: state
keyFile: key
{link}probe:
  npuSmi: ./npu-smi
  interval: 500ms
# A simulated node reads nothing of the machine that it runs on.
events:
  library: ""  # ./libdcmi.so is the simulated one.
network:
  hccnTool: ./hccn_tool
  conf: ./hccn.conf
host:
  kernelLog: ""
  disks: []
)";

Result<int> find_free_port() {
  std::random_device random;
  for (int tries = 0; tries < port_tries; ++tries) {
    const int port = std::uniform_int_distribution(lowest_port, highest_port)(random);
    const Fd socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const sockaddr_in address{
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    if (::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0) return port;
  }
  return fail_errno("cannot find a free port on loopback");
}

std::string caller_name() {
  const passwd* account = ::getpwuid(::geteuid());
  return account != nullptr ? account->pw_name : std::to_string(::geteuid());
}

// Ready to be a YAML value.
Result<std::string> public_key(const fs::path& key_file) {
  return read_or_create_key_file(key_file).map(
      [](const KeyPair& keys) { return yaml_string(keys.public_key); });
}

}  // namespace

Result<> write_sandbox_settings(const fs::path& directory, const std::vector<std::string>& nodes) {
  const auto port = find_free_port();
  if (!port) return fail(port.error());
  const auto controller_key = public_key(directory / "controller/key");
  if (!controller_key) return fail(controller_key.error());
  const auto user_key = public_key(directory / "cli.key");
  if (!user_key) return fail(user_key.error());
  const std::string endpoint = fmt::format("tcp://127.0.0.1:{}", *port);
  const std::string link = fmt::format("controller:\n  endpoint: {}\n  key: {}\n", endpoint, *controller_key);

  std::string node_keys;
  for (const std::string& node : nodes) {
    auto written = public_key(directory / node / "key").and_then([&](const std::string& key) {
      node_keys += fmt::format("  {}: {}\n", node, key);
      return replace_file(directory / node / "config.yaml",
                          fmt::format(agent_settings, fmt::arg("node", node), fmt::arg("link", link)));
    });
    if (!written) return written;
  }
  const std::string controller =
      fmt::format(controller_settings, fmt::arg("endpoint", endpoint), fmt::arg("nodes", node_keys),
                  fmt::arg("user", yaml_string(caller_name())), fmt::arg("user_key", *user_key));
  return replace_file(directory / "controller/config.yaml", controller).and_then([&] {
    return replace_file(directory / "cli.yaml", link + "keyFile: cli.key\nconfirmDrills: false\n");
  });
}

}  // namespace npuward
