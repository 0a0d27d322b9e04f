// The world's machines: their chips, agents and launchers.

#include <algorithm>

#include "health/catalog.h"
#include "tests/simulation/world.h"

namespace npuward::simulation {
namespace {

void check_chips(const std::map<std::string, Replica>& launchers) {
  std::vector<ChipAddress> in_use;
  for (const auto& [instance, replica] : launchers) {
    const std::size_t ranks = replica.ranks_alive();
    forbid(ranks > replica.chips().size(), Rule::nothing_left_behind,
           "a rank was started before its predecessor had gone");
    if (ranks == 0 || launchers.size() == 1) continue;
    for (const AssignedChip& chip : replica.chips()) {
      forbid(std::ranges::find(in_use, chip.address) != in_use.end(), Rule::nothing_left_behind,
             "two replicas run on one chip");
      in_use.push_back(chip.address);
    }
  }
}

}  // namespace

void World::set_fault(int node, int chip, const std::string& code) {
  // A reading of it can be acted on at any later time.
  referee_.on_node_harm(machine(node).name, Time::max());
  add_fault(machine(node).chips, LogicId{chip}, look_up_fault(code).value_or(Fault{}));
}

void World::clear_faults(int node) {
  NodeHealth healthy{.state = NodeState::healthy};
  for (int id = 0; id < std::ssize(machine(node).chips.chips); ++id) {
    healthy.chips.push_back(
        {.card = CardId{id}, .logic_id = LogicId{id}, .physical_id = PhysicalId{id}, .health = "OK"});
  }
  machine(node).chips = std::move(healthy);
}

void World::set_reaches_peers(int node, bool reaches) {
  const std::string& name = machine(node).name;
  reaches ? referee_.on_node_harm_ended(name) : referee_.on_node_harm(name, Time::max(), true);
  for (auto& [job, training] : trainings_) {
    training.cut_off.insert(name);
    if (reaches) training.cut_off.erase(name);
  }
}

void World::stop_agent(int node) {
  Machine& target = machine(node);
  if (!target.agent) return;
  target.agent.reset();
  if (!target.reaches_controller) return;
  timeline.after(timeline.between(100us, weather.most_delay), [this, &target, closed = target.connection] {
    target.connection_closed = std::max(target.connection_closed, closed);
    if (controller_ && target.connection_heard == closed)
      controller_->notify(controller::NodeDisconnected{target.name});
  });
}

void World::start_agent(int node) {
  Machine& target = machine(node);
  if (target.agent) return;
  if (!std::exchange(target.has_power, true)) referee_.on_node_harm_ended(target.name);
  ++target.connection;
  target.probed.reset();
  target.agent.emplace(
      timeline, target.skew,
      [this, &target](agent::Action& action) {
        std::visit([&](auto& specific) { perform(target, specific); }, action);
      },
      timeline.now() + target.skew, target.name, 5s, target.last_known);
  for (auto [instance, found] : target.on_disk) {
    found.alive = target.launchers.contains(instance);
    target.agent->notify(found);
  }
  target.agent->after(100ms, [&target] {
    for (auto& [instance, replica] : target.launchers) replica.notify(launcher::AgentReached{});
  });
}

void World::stall_agent(int node, Duration span) {
  if (auto& agent = machine(node).agent) agent->stall(span);
}

void World::crash_agent_after(int node, int actions, const std::function<void()>& then) {
  auto& agent = machine(node).agent;
  if (!agent) return;
  agent->crash_after(actions, [this, node, then] {
    stop_agent(node);
    then();
  });
}

void World::kill_launchers(int node) {
  Machine& target = machine(node);
  referee_.on_node_harm(target.name, timeline.now(), target.has_power);
  while (!target.launchers.empty()) end_launcher(target, std::string(target.launchers.begin()->first));
}

void World::stall_launchers(int node, Duration span) {
  for (auto& [instance, replica] : machine(node).launchers) replica.host().stall(span);
}

void World::crash_a_launcher_after(int node, int actions, const std::function<void()>& then) {
  Machine& target = machine(node);
  if (target.launchers.empty()) return;
  auto& [id, replica] = *target.launchers.rbegin();
  replica.host().crash_after(actions, [this, &target, instance = id, then] {
    referee_.on_node_harm(target.name, timeline.now(), true);
    end_launcher(target, instance);
    then();
  });
}

void World::kill_node(int node) {
  stop_agent(node);
  if (std::exchange(machine(node).has_power, false)) referee_.on_node_harm(machine(node).name, Time::max());
  kill_launchers(node);
}

void World::cut_power(int node) {
  Machine& target = machine(node);
  target.agent.reset();
  for (const auto& [instance, replica] : target.launchers) {
    for (const Rank& rank : replica.ranks()) Training::vanish(rank);
  }
  kill_node(node);
}

void World::end_launcher(Machine& machine, const std::string& instance) {
  const auto entry = machine.launchers.extract(instance);
  if (!entry) return;
  for (const Rank& rank : entry.mapped().ranks()) rank->cannot_die = false;
  entry.mapped().kill_processes();
  if (machine.agent) machine.agent->notify(agent::LauncherEnded{instance, "its launcher ended"});
}

void World::perform(Machine& machine, const agent::StartLauncher& start) {
  const InstanceOrder& order = start.order;
  const std::string instance = order.instance;
  forbid(machine.launchers.contains(instance), Rule::one_live_copy, "one instance got two launchers");
  if (machine.launches_fail) return machine.agent->notify(agent::LauncherEnded{instance, "the disk is full"});
  machine.on_disk[instance] = {instance, order.job, order.launch.chips};
  Replica::Links links{
      .to_agent =
          [&machine](InstanceStatus&& status) {
            check_chips(machine.launchers);
            if (machine.agent) machine.agent->notify(std::move(status));
          },
      .on_exit = [this, &machine, instance] { end_launcher(machine, std::string(instance)); },
      .new_number = [this] { return ++numbers_; }};
  machine.launchers.try_emplace(instance, timeline, machine.skew, trainings_.at(order.job), machine.name,
                                order, std::move(links));
}

void World::perform(Machine& machine, const agent::KillLauncher& kill) {
  end_launcher(machine, kill.instance);
}

void World::perform(Machine& machine, const agent::ForgetLauncher& forget) {
  machine.on_disk.erase(forget.instance);
}

void World::perform(Machine& machine, const agent::Probe& /*probe*/) {
  machine.agent->after(timeline.between(50ms, 500ms), [&machine, reading = machine.chips] {
    machine.probed = machine.probe_is_broken
                         ? NodeHealth{.reason = "npu-smi failed", .chips = machine.last_known.chips}
                         : reading;
    machine.last_known = *machine.probed;
    machine.agent->notify(agent::Probed{machine.last_known});
  });
}

void World::perform(Machine& machine, InstanceOrder& order) {
  const auto launcher = machine.launchers.find(order.instance);
  if (launcher != machine.launchers.end()) launcher->second.notify(std::move(order));
}

void World::perform(Machine& machine, NodeReport& report) {
  Referee::on_report(report, machine.probed, machine.last_known);
  transmit(machine, [this, &machine, connection = machine.connection, report = std::move(report)]() mutable {
    if (!controller_ || connection <= machine.connection_closed) return;
    machine.connection_heard = std::max(machine.connection_heard, connection);
    controller_->notify(controller::NodeReported{machine.name, std::move(report)});
  });
}

}  // namespace npuward::simulation
