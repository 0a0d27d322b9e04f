#pragma once

// The agent's part in running jobs: when to probe, which orders to pass on, and what to report.

#include <map>
#include <set>
#include <variant>
#include <vector>

#include "recovery/node_messages.h"

namespace npuward::agent {

// A launcher of an earlier run of the agent.
struct LauncherFound {
  std::string instance;
  std::string job;
  std::vector<AssignedChip> chips;
  bool alive = false;
  std::string job_name;
};
// It exited, or could not start.
struct LauncherEnded {
  std::string instance;
  std::string how;
};
struct Probed {
  NodeHealth health;
};
struct ControllerReached {};
struct ControllerLost {};
using Event = std::variant<NodeOrder, NodeMode, InstanceStatus, LauncherFound, LauncherEnded, Probed,
                           ControllerReached, ControllerLost>;

struct StartLauncher {
  InstanceOrder order;
};
struct KillLauncher {
  std::string instance;
};
struct ForgetLauncher {
  std::string instance;
};
struct Probe {};
// An InstanceOrder goes to its launcher, and a NodeReport to the controller.
using Action = std::variant<StartLauncher, KillLauncher, ForgetLauncher, Probe, InstanceOrder, NodeReport>;

class Core {
 public:
  // `last_known` is from before a restart: its faults stand until a probe says otherwise.
  Core(Time now, std::string address, Duration probe_interval, NodeHealth last_known);

  void handle(Time now, const Event& event);
  [[nodiscard]] std::vector<Action> decide(Time now);
  [[nodiscard]] Time next_deadline() const;

  // What the next report says, in place of the last probe's result.
  void show(NodeHealth health, bool observe);
  void report_at(Time now) { next_report_ = now; }
  void owe_probe(Time now);
  [[nodiscard]] std::set<ChipAddress> held_chips() const;
  [[nodiscard]] bool may_act() const { return hands_off_ == false; }

 private:
  struct Instance {
    InstanceStatus status;
    std::optional<InstanceOrder> order;
    std::optional<Time> answer_by;  // For the launcher to take up an order that ends its processes.
    bool killed = false;
  };

  void on(Time now, const NodeOrder& message);
  void on(Time now, const InstanceStatus& status);
  void on(Time now, const LauncherFound& found);
  void on(Time now, const LauncherEnded& ended);
  void on(Time now, const Probed& probed);
  void on(Time now, const ControllerReached& reached);
  void on(Time now, const ControllerLost& lost);
  void on(Time now, const NodeMode& mode);
  void mark_gone(Time now, Instance& instance, FailureKind kind, std::string summary);

  Stamp stamp_;
  Stamp last_order_;
  std::string address_;
  Duration probe_interval_;
  NodeHealth health_;
  std::map<std::string, Instance> instances_;
  std::vector<Action> actions_;
  Time next_report_;
  Time launchers_awaited_until_;
  Time next_probe_;
  std::optional<bool> hands_off_;
  bool observe_ = false;
  bool probing_ = false;
  bool probe_owed_ = true;
  bool running_probe_is_stale_ = false;
};

}  // namespace npuward::agent
