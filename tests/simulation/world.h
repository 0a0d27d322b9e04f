#pragma once

// A cluster of production cores on a simulated network, with simulated chips and ranks. It throws Violation
// as soon as a rule is broken.

#include <deque>
#include <optional>

#include "recovery/agent/agent_core.h"
#include "recovery/controller/controller_core.h"
#include "tests/simulation/replica.h"

namespace npuward::simulation {

struct Weather {
  int loss_percent = 0;
  int duplication_percent = 0;
  Duration most_delay = 1ms;  // Messages overtake each other within it.
  int store_failure_percent = 0;
};

class World {
 public:
  World(std::uint64_t seed, int nodes, int chips, controller::Core::Start settings = {});
  World(const World&) = delete;
  World& operator=(const World&) = delete;

  Timeline timeline;
  Weather weather;

  void run_for(Duration span);
  // False if it still does not hold after `patience`.
  bool run_until(const std::function<bool()>& condition, Duration patience = 30min);

  void submit(const std::string& name, int replicas, int npus, const JobPolicy& policy, const Script& script);
  void submit(const JobSpec& spec, const Script& script);
  // The reply, once there is one.
  std::shared_ptr<std::optional<Reply>> ask(Request request,
                                            Principal principal = {.name = "tester",
                                                                   .access = Access::cluster_operator});

  // Nodes count from 1. A service is restarted by stopping and starting it.
  void set_fault(int node, int chip, const std::string& code);
  void clear_faults(int node);
  void set_probe_broken(int node, bool broken) { machine(node).probe_is_broken = broken; }
  void set_reaches_controller(int node, bool reaches) { machine(node).reaches_controller = reaches; }
  void set_reaches_peers(int node, bool reaches);
  void stop_controller() { controller_.reset(); }
  void start_controller();
  void stop_agent(int node);
  void start_agent(int node);
  void kill_launchers(int node);
  // Everything on it dies, and its connections close.
  void kill_node(int node);

  [[nodiscard]] int nodes() const { return static_cast<int>(machines_.size()); }
  [[nodiscard]] Training& training(const std::string& job) { return trainings_.at(job); }
  [[nodiscard]] std::vector<Rank> ranks(const std::string& job) const;
  [[nodiscard]] Rank rank(const std::string& job, int number) const;
  // As stored. Blank until it is.
  [[nodiscard]] const controller::JobRecord& record(const std::string& job) const;
  [[nodiscard]] const controller::Chronicle& history(const std::string& job) { return histories_[job]; }
  [[nodiscard]] int launchers_alive() const;
  // Every job's events, a line each.
  [[nodiscard]] std::string story() const { return story_; }

 private:
  using AgentHost = Host<agent::Core, agent::Event, agent::Action>;
  using ControllerHost = Host<controller::Core, controller::Event, controller::Action>;
  struct Machine {
    std::string name;
    NodeHealth chips;
    NodeHealth last_known;
    bool probe_is_broken = false;
    bool reaches_controller = true;
    std::optional<AgentHost> agent;
    std::map<std::string, agent::LauncherFound> on_disk;
    std::map<std::string, Replica> launchers;
  };

  Machine& machine(int node) { return machines_.at(node - 1); }
  void transmit(Machine& machine, const std::function<void()>& deliver);
  void end_launcher(Machine& machine, const std::string& instance);
  void check_chips(const Machine& machine) const;

  void perform(Machine& machine, const agent::StartLauncher& start);
  void perform(Machine& machine, const agent::KillLauncher& kill);
  static void perform(Machine& machine, const agent::ForgetLauncher& forget);
  void perform(Machine& machine, const agent::Probe& probe);
  static void perform(Machine& machine, const InstanceOrder& order);
  void perform(Machine& machine, const NodeReport& report);

  void perform(const controller::Persist& persist);
  void perform(const controller::Send& send);
  void perform(const controller::Answer& answer);
  void perform(const controller::AppendHistory& history);
  template <class Other>
  static void perform(const Other& /*action*/) {}

  controller::Core::Start settings_;
  Time began_ = timeline.now();
  std::deque<Machine> machines_;
  std::optional<ControllerHost> controller_;
  std::map<std::string, controller::StoredRecord> store_;
  std::map<std::string, controller::Chronicle> histories_;
  std::map<std::string, Training> trainings_;
  std::map<Ticket, std::shared_ptr<std::optional<Reply>>> replies_;
  std::string story_;
  std::int64_t term_ = 0;
  int numbers_ = 1000;
};

}  // namespace npuward::simulation
