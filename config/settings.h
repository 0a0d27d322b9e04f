#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "config/containers.h"
#include "config/health_settings.h"
#include "config/kube_settings.h"
#include "config/record.h"
#include "config/result.h"
#include "config/time.h"

namespace npuward {

// How an agent or the CLI reaches the controller.
struct ControllerLink {
  std::string endpoint;            // "tcp://host:port", or several with commas, of which one listens.
  std::string controller_key;      // Public, in Z85. Empty: `key_file` is the controller's own.
  std::filesystem::path key_file;  // This side's secret key.
};

struct ProbeSettings {
  std::string npu_smi = "npu-smi";  // Empty: supervise processes only.
  Duration interval = 5s;
  Duration timeout = 20s;  // For each call.
};

inline constexpr std::string_view usual_agent_settings = "/etc/npuward/agent.yaml";
inline constexpr std::string_view usual_controller_settings = "/etc/npuward/controller.yaml";

// How long a node keeps the logs of replicas that have ended. The oldest go first.
struct LogRetention {
  Duration age = 30 * 24h;
  int megabytes = 10240;
};

struct AgentSettings {
  std::string node;     // The host name by default.
  std::string address;  // Where other nodes' ranks reach this one. `node` by default.
  std::filesystem::path state_directory = "/var/lib/npuward/agent";
  ControllerLink link;
  ProbeSettings probe;
  HealthSettings health;
  LogRetention logs;
  // With it the agent enrols by itself, and `link` may lack the endpoint and the controller's key.
  std::filesystem::path token_file;
  ContainerSettings containers;
  bool in_kubernetes = false;
};

enum class Access { token, viewer, user, cluster_operator, node };
NPUWARD_NAMES(Access, "token", "viewer", "user", "operator", "node")

// Who is speaking, as shown by a CURVE key.
struct Principal {
  std::string name;
  Access access = Access::viewer;
  std::string run_as;  // The account of this user's jobs: `name` by default, and root only when written out.
};

// Health-driven evictions stop once more nodes than the larger of the two limits would go within one window.
struct BreakerSettings {
  bool enabled = true;
  int nodes = 3;
  int percent = 5;
  Duration window = 10min;
};

// How long jobs that have ended are remembered, with their events and incidents. The oldest go first.
struct HistorySettings {
  int jobs = 10000;
  Duration age = 90 * 24h;
};

struct FenceSettings {
  std::string command;  // For a shell, with NPUWARD_NODE and NPUWARD_NODE_ADDRESS set. Empty: none.
  std::string directory;
  Duration timeout = 60s;
};

struct ControllerSettings {
  std::string cluster = "npuward";
  std::string listen = "tcp://*:7420";
  std::filesystem::path state_directory = "/var/lib/npuward/controller";
  std::filesystem::path key_file;
  Duration node_timeout = 10s;  // Silence after which a node is Unknown.
  BreakerSettings breaker;
  HistorySettings history;
  FenceSettings fence;
  bool observe = false;                         // Record what health calls for, and do none of it.
  std::map<std::string, Principal> principals;  // By public key: the file's `nodes` and `users`.
  std::filesystem::path token_file;             // A standing token for nodes. Empty: none.
  std::optional<KubeSettings> kubernetes;
};

struct CliSettings {
  ControllerLink link;
  std::string project = "default";
  bool confirm_drills = true;
};

// Relative paths in a file are relative to that file.
Result<AgentSettings> load_agent_settings(const std::filesystem::path& file);
Result<ControllerSettings> load_controller_settings(const std::filesystem::path& file);
Result<CliSettings> load_cli_settings(const std::filesystem::path& file);

std::string host_name();

}  // namespace npuward
