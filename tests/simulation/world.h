#pragma once

// A cluster of production cores on a simulated network, with simulated chips and ranks. It throws Violation
// as soon as a rule is broken.

#include <deque>
#include <optional>

#include "recovery/agent/agent_core.h"
#include "tests/simulation/referee.h"
#include "tests/simulation/replica.h"

namespace npuward::simulation {

struct Weather {
  int loss_percent = 0;
  int duplication_percent = 0;
  Duration most_delay = 1ms;  // Messages overtake each other within it.
  int store_failure_percent = 0;
  int fence_failure_percent = 0;
};

struct FenceCall {
  std::string node;
  Time time;
};

class World {
 public:
  World(std::uint64_t seed, int nodes, int chips, controller::Core::Start settings = {});
  World(const World&) = delete;
  World& operator=(const World&) = delete;

  Timeline timeline;
  Weather weather;
  // The fence command has cut a node's power.
  std::function<void(int node)> on_fenced;

  void run_for(Duration span);
  // False if it still does not hold after `patience`.
  bool run_until(const std::function<bool()>& condition, Duration patience = 30min);

  void submit(const std::string& name, int replicas, int npus, const JobPolicy& policy, const Script& script);
  void submit(const JobSpec& spec, const Script& script);
  // Waits for no answer.
  std::shared_ptr<std::optional<Reply>> offer(const JobSpec& spec, const Script& script);
  // The reply, once there is one.
  std::shared_ptr<std::optional<Reply>> ask(Request request,
                                            Principal principal = {.name = "tester",
                                                                   .access = Access::cluster_operator});

  // Nodes count from 1. A service is restarted by stopping and starting it.
  void set_fault(int node, int chip, const std::string& code);
  void clear_faults(int node);
  void set_probe_broken(int node, bool broken) { machine(node).probe_is_broken = broken; }
  void set_launches_fail(int node, bool fail) { machine(node).launches_fail = fail; }
  void set_reaches_controller(int node, bool reaches) { machine(node).reaches_controller = reaches; }
  void set_reaches_peers(int node, bool reaches);
  // For the processes that start from now on.
  void set_clock(int node, Duration skew) { machine(node).skew = skew; }
  void set_controllers_clock(Duration skew) { controllers_skew_ = skew; }

  void stop_controller() { controller_.reset(); }
  void start_controller();
  void stall_controller(Duration span);
  void stop_agent(int node);
  // Also switches the node on.
  void start_agent(int node);
  void stall_agent(int node, Duration span);
  void kill_launchers(int node);
  void stall_launchers(int node, Duration span);
  // Everything on it dies, and its connections close.
  void kill_node(int node);
  // Everything on it dies, and nobody is told.
  void cut_power(int node);

  // These die between two of their next actions, and then `then` is called.
  void crash_controller_after(int actions, const std::function<void()>& then);
  void crash_agent_after(int node, int actions, const std::function<void()>& then);
  void crash_a_launcher_after(int node, int actions, const std::function<void()>& then);
  void call_off_crashes();

  [[nodiscard]] static std::string name_of_node(int node) { return "node-" + std::to_string(node); }
  [[nodiscard]] int nodes() const { return static_cast<int>(machines_.size()); }
  [[nodiscard]] bool has_power(int node) { return machine(node).has_power; }
  [[nodiscard]] Referee& referee() { return referee_; }
  [[nodiscard]] Training& training(const std::string& job) { return trainings_.at(job); }
  [[nodiscard]] std::vector<Rank> ranks(const std::string& job) const;
  [[nodiscard]] Rank rank(const std::string& job, int number) const;
  // As stored. Blank until it is.
  [[nodiscard]] const controller::JobRecord& record(const std::string& job) const;
  [[nodiscard]] const controller::Chronicle& history(const std::string& job) { return histories_[job]; }
  [[nodiscard]] const std::vector<FenceCall>& fence_calls() const { return fence_calls_; }
  [[nodiscard]] int launchers_alive() const;

  // Every job's events and whatever else is told, a line each.
  void tell(std::string line) { story_.emplace_back(timeline.now(), std::move(line)); }
  [[nodiscard]] std::string story() const;

 private:
  using AgentHost = Host<agent::Core, agent::Event, agent::Action>;
  using ControllerHost = Host<controller::Core, controller::Event, controller::Action>;
  struct Machine {
    int number = 0;
    std::string name;
    Duration skew{};
    NodeHealth chips;
    NodeHealth last_known;
    std::optional<NodeHealth> probed;  // By the present agent.
    bool has_power = true;
    bool probe_is_broken = false;
    bool launches_fail = false;
    bool reaches_controller = true;
    // Its connections are numbered: the present one, the newest that has spoken, the newest known to be
    // closed.
    int connection = 0;
    int connection_heard = 0;
    int connection_closed = 0;
    std::optional<AgentHost> agent;
    std::map<std::string, agent::LauncherFound> on_disk;
    std::map<std::string, Replica> launchers;
  };
  struct Question {
    Request request;
    Principal principal;
    std::shared_ptr<std::optional<Reply>> reply = std::make_shared<std::optional<Reply>>();
  };

  Machine& machine(int node) { return machines_.at(node - 1); }
  Machine& machine(const std::string& name) { return machine(std::stoi(name.substr(name.find('-') + 1))); }
  template <class Deliver>
  void transmit(const Machine& machine, Deliver deliver) {
    if (!machine.reaches_controller || timeline.chance(weather.loss_percent)) return;
    if (timeline.chance(weather.duplication_percent))
      timeline.after(timeline.between(100us, weather.most_delay), deliver);
    timeline.after(timeline.between(100us, weather.most_delay), std::move(deliver));
  }

  // In world_nodes.cpp.
  void end_launcher(Machine& machine, const std::string& instance);
  void perform(Machine& machine, const agent::StartLauncher& start);
  void perform(Machine& machine, const agent::KillLauncher& kill);
  static void perform(Machine& machine, const agent::ForgetLauncher& forget);
  void perform(Machine& machine, const agent::Probe& probe);
  static void perform(Machine& machine, InstanceOrder& order);
  void perform(Machine& machine, NodeReport& report);

  void store(controller::Persist& persist);
  void perform(controller::Persist& persist);
  void perform(controller::Send& send);
  void perform(controller::Answer& answer);
  void perform(controller::AppendHistory& history);
  void perform(controller::KeepRecording& keep);
  void perform(controller::RunFenceCommand& fence);
  template <class Other>
  static void perform(Other& /*action*/) {}

  controller::Core::Start settings_;
  Referee referee_{timeline, settings_};
  Time began_ = timeline.now();
  std::map<std::string, Training> trainings_;
  std::deque<Machine> machines_;
  std::optional<ControllerHost> controller_;
  Duration controllers_skew_{};
  std::map<std::string, controller::StoredRecord> store_;
  std::map<std::string, const controller::JobRecord*> stored_jobs_;
  std::map<std::string, controller::Chronicle> histories_;
  std::map<Ticket, Question> questions_;
  std::vector<FenceCall> fence_calls_;
  std::vector<std::pair<Time, std::string>> story_;
  std::int64_t term_ = 0;
  int numbers_ = 1000;
};

}  // namespace npuward::simulation
