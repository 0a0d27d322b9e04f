#pragma once

#include "daemon/agent/launchers.h"
#include "daemon/agent/prober.h"
#include "daemon/io/core_driver.h"
#include "daemon/io/worker.h"

namespace npuward {

// Carries out what the agent's core decides, over any link to a controller.
class AgentService {
 public:
  AgentService(EventLoop& loop, const AgentSettings& settings, bool embedded,
               std::function<void(FromAgent)> send);
  Result<> open() { return launchers_.open(); }

  void receive(ToAgent message);
  void controller_reached() { driver_.notify(agent::ControllerReached{}); }
  [[nodiscard]] bool has_launchers() const { return launchers_.any_alive(); }

 private:
  void perform(NodeReport& report) { send_(std::move(report)); }
  void perform(agent::Probe& probe);
  void perform(auto& for_a_launcher) { launchers_.perform(for_a_launcher); }
  void on_probed(const NodeHealth& health);

  std::filesystem::path state_directory_;
  std::function<void(FromAgent)> send_;
  NodeHealth last_known_;
  CoreDriver<agent::Core, agent::Event, agent::Action> driver_;
  Launchers launchers_;
  Prober prober_;
  Worker disk_;
};

}  // namespace npuward
