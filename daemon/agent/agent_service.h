#pragma once

#include "daemon/agent/launchers.h"
#include "daemon/agent/pod_stopper.h"
#include "daemon/agent/prober.h"
#include "daemon/agent/repairer.h"
#include "daemon/agent/sources.h"
#include "daemon/io/core_driver.h"
#include "daemon/io/worker.h"
#include "recovery/agent/node_core.h"

namespace npuward {

// What an earlier run of the agent left in its state directory, if anything.
Result<agent::NodeMemory> load_node_memory(const std::filesystem::path& state_directory);

// Carries out what the agent's core decides, over any link to a controller.
class AgentService {
 public:
  AgentService(EventLoop& loop, const AgentSettings& settings, bool embedded,
               std::function<void(FromAgent)> send, const agent::NodeMemory& memory = {});
  Result<> open() { return launchers_.open(); }

  void receive(ToAgent message);
  void controller_reached() { driver_.notify(agent::Event(agent::ControllerReached{})); }
  void controller_lost() { driver_.notify(agent::Event(agent::ControllerLost{})); }
  // A file that is bad changes nothing.
  void reload(const std::filesystem::path& settings_file);
  [[nodiscard]] bool has_launchers() const { return launchers_.any_alive(); }

 private:
  void perform(agent::Action& action);
  void perform(agent::RepairAction& action) { repairer_.perform(context_.settings, action); }
  void perform(NodeAnswer& answer) { send_(std::move(answer)); }
  void perform(agent::Save& save);
  static void perform(agent::VerdictChanged& change);
  void on_probed(const NodeHealth& health);
  void start_sources();

  std::filesystem::path state_directory_;
  std::function<void(FromAgent)> send_;
  SourceContext context_;
  CoreDriver<agent::NodeCore, agent::NodeEvent, agent::NodeAction> driver_;
  Launchers launchers_;
  Prober prober_;
  Repairer repairer_;
  std::vector<Subscription> host_sources_;
  std::vector<Subscription> chip_sources_;
  Subscription log_pruning_;
  std::optional<PodStopper> pod_stopper_;  // In Kubernetes.
  Worker disk_;
};

}  // namespace npuward
