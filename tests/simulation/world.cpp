#include "tests/simulation/world.h"

#include <fmt/core.h>

#include <algorithm>

#include "health/catalog.h"

namespace npuward::simulation {
namespace {

NodeHealth healthy_chips(std::size_t count) {
  NodeHealth health{.state = NodeState::healthy};
  for (int id = 0; std::cmp_less(id, count); ++id) {
    health.chips.push_back(
        {.card = CardId{id}, .logic_id = LogicId{id}, .physical_id = PhysicalId{id}, .health = "OK"});
  }
  return health;
}

}  // namespace

World::World(std::uint64_t seed, int nodes, int chips, controller::Core::Start settings)
    : timeline(seed), settings_(std::move(settings)) {
  for (int node = 1; node <= nodes; ++node) {
    Machine& added = machines_.emplace_back();
    added.name = "node-" + std::to_string(node);
    added.chips = healthy_chips(chips);
    start_agent(node);
  }
  start_controller();
  run_for(2s);
}

void World::run_for(Duration span) {
  run_until([] { return false; }, span);
}

bool World::run_until(const std::function<bool()>& condition, Duration patience) {
  const Time limit = timeline.now() + patience;
  while (!condition()) {
    if (!timeline.step(limit)) return false;
  }
  return true;
}

void World::submit(const std::string& name, int replicas, int npus, const JobPolicy& policy,
                   const Script& script) {
  submit({.name = name,
          .roles = {{.name = "Master", .replicas = replicas, .npus = npus, .command = {"train"}}},
          .policy = policy},
         script);
}

void World::submit(const JobSpec& spec, const Script& script) {
  trainings_.try_emplace(spec.name, timeline, script);
  const auto reply = ask(SubmitJob{spec});
  if (!run_until([&] { return reply->has_value(); }, 1min) || !std::holds_alternative<Done>(**reply))
    throw Violation("a job was not accepted");
}

std::shared_ptr<std::optional<Reply>> World::ask(Request request, Principal principal) {
  const Ticket ticket = ++numbers_;
  const auto* submit = std::get_if<SubmitJob>(&request);
  const std::string uuid = submit == nullptr ? "" : submit->spec.name;
  if (controller_)
    controller_->notify(controller::Asked{ticket, std::move(principal), std::move(request), uuid});
  return replies_[ticket] = std::make_shared<std::optional<Reply>>();
}

void World::set_fault(int node, int chip, const std::string& code) {
  add_fault(machine(node).chips, LogicId{chip}, look_up_fault(code).value_or(Fault{}));
}

void World::clear_faults(int node) { machine(node).chips = healthy_chips(machine(node).chips.chips.size()); }

void World::set_reaches_peers(int node, bool reaches) {
  for (auto& [job, training] : trainings_) {
    training.cut_off.insert(machine(node).name);
    if (reaches) training.cut_off.erase(machine(node).name);
  }
}

void World::start_controller() {
  if (controller_) return;
  controller::Core::Start start = settings_;
  start.term = ++term_;
  for (const Machine& known : machines_) start.nodes.push_back(known.name);
  for (const auto& [key, stored] : store_) start.records.push_back(stored);
  controller_.emplace(
      timeline,
      [this](controller::Action& action) {
        std::visit([this](const auto& specific) { this->perform(specific); }, action);
      },
      timeline.now(), start);
}

void World::stop_agent(int node) {
  Machine& target = machine(node);
  if (!target.agent) return;
  target.agent.reset();
  transmit(target, [this, &target] {
    if (controller_ && !target.agent) controller_->notify(controller::NodeDisconnected{target.name});
  });
}

void World::start_agent(int node) {
  Machine& target = machine(node);
  if (target.agent) return;
  target.agent.emplace(
      timeline,
      [this, &target](agent::Action& action) {
        std::visit([&](const auto& specific) { perform(target, specific); }, action);
      },
      timeline.now(), target.name, 5s, target.last_known);
  for (auto [instance, found] : target.on_disk) {
    found.alive = target.launchers.contains(instance);
    target.agent->notify(found);
  }
  target.agent->after(100ms, [&target] {
    for (auto& [instance, replica] : target.launchers) replica.notify(launcher::AgentReached{});
  });
}

void World::kill_launchers(int node) {
  Machine& target = machine(node);
  while (!target.launchers.empty()) end_launcher(target, std::string(target.launchers.begin()->first));
}

void World::kill_node(int node) {
  stop_agent(node);
  kill_launchers(node);
}

void World::end_launcher(Machine& machine, const std::string& instance) {
  const auto entry = machine.launchers.extract(instance);
  if (!entry) return;
  for (const Rank& rank : entry.mapped().ranks()) rank->cannot_die = false;
  entry.mapped().kill_processes();
  if (machine.agent) machine.agent->notify(agent::LauncherEnded{instance, "its launcher ended"});
}

void World::transmit(Machine& machine, const std::function<void()>& deliver) {
  if (!machine.reaches_controller || timeline.chance(weather.loss_percent)) return;
  for (int copies = timeline.chance(weather.duplication_percent) ? 2 : 1; copies > 0; --copies) {
    timeline.after(timeline.between(100us, weather.most_delay), deliver);
  }
}

void World::perform(Machine& machine, const agent::StartLauncher& start) {
  const InstanceOrder& order = start.order;
  const std::string instance = order.instance;
  if (machine.launchers.contains(instance)) throw Violation("one instance got two launchers");
  machine.on_disk[instance] = {instance, order.job, order.launch.chips};
  Replica::Links links{
      .to_agent =
          [this, &machine](const InstanceStatus& status) {
            check_chips(machine);
            if (machine.agent) machine.agent->notify(status);
          },
      .on_exit = [this, &machine, instance] { end_launcher(machine, std::string(instance)); },
      .new_number = [this] { return ++numbers_; }};
  machine.launchers.try_emplace(instance, timeline, trainings_.at(order.job), machine.name, order,
                                std::move(links));
}

void World::check_chips(const Machine& machine) const {
  std::set<ChipAddress> in_use;
  for (const auto& [instance, replica] : machine.launchers) {
    const std::size_t ranks = replica.ranks().size();
    if (ranks > replica.chips().size()) throw Violation("a rank was started before its predecessor had gone");
    for (const AssignedChip& chip : replica.chips()) {
      if (ranks > 0 && !in_use.insert(chip.address).second) throw Violation("two replicas run on one chip");
    }
  }
}

void World::perform(Machine& machine, const agent::KillLauncher& kill) {
  end_launcher(machine, kill.instance);
}

void World::perform(Machine& machine, const agent::ForgetLauncher& forget) {
  machine.on_disk.erase(forget.instance);
}

void World::perform(Machine& machine, const agent::Probe& /*probe*/) {
  machine.agent->after(timeline.between(50ms, 500ms), [&machine, reading = machine.chips] {
    machine.last_known = machine.probe_is_broken
                             ? NodeHealth{.reason = "npu-smi failed", .chips = machine.last_known.chips}
                             : reading;
    machine.agent->notify(agent::Probed{machine.last_known});
  });
}

void World::perform(Machine& machine, const InstanceOrder& order) {
  if (machine.launchers.contains(order.instance)) machine.launchers.at(order.instance).notify(order);
}

void World::perform(Machine& machine, const NodeReport& report) {
  transmit(machine, [this, &machine, report] {
    if (controller_) controller_->notify(controller::NodeReported{machine.name, report});
  });
}

void World::perform(const controller::Persist& persist) {
  // A crash can come before the write, or between it and the news of it.
  controller_->after(timeline.between(100us, 5ms), [this, persist] {
    const bool succeeds = !timeline.chance(weather.store_failure_percent);
    if (succeeds) {
      if (store_[persist.key].version + 1 != persist.stored.version)
        throw Violation("a compare-and-swap would conflict");
      store_[persist.key] = persist.stored;
    }
    controller_->after(timeline.between(100us, 2ms), [this, key = persist.key, succeeds] {
      controller_->notify(controller::Persisted{key, succeeds});
    });
  });
}

void World::perform(const controller::Send& send) {
  const auto* message = std::get_if<NodeOrder>(&send.message);
  if (message == nullptr) return;
  const InstanceOrder& order = message->order;
  const auto& stored = record(order.job).instances;
  const auto instance = std::ranges::find(stored, order.instance, &controller::InstanceRecord::id);
  const bool is_recorded = instance != stored.end();
  // The store may be one write ahead of the order, never behind it.
  if (order.directive.goal >= Goal::release ? is_recorded
                                            : is_recorded && instance->revision < order.revision) {
    throw Violation("an order was sent before it was stored");
  }
  Machine& target = *std::ranges::find(machines_, send.node, &Machine::name);
  transmit(target, [&target, message = *message] {
    if (target.agent) target.agent->notify(message);
  });
}

void World::perform(const controller::Answer& answer) { *replies_.at(answer.ticket) = answer.reply; }

void World::perform(const controller::AppendHistory& history) {
  controller::Chronicle& all = histories_[history.job];
  for (const JobEvent& event : history.chronicle.events) {
    all.events.push_back(event);
    story_ += fmt::format("{:8.3f} {} {}: {}\n", in_seconds(event.time - began_), history.name.name,
                          event.reason, event.message);
  }
  for (const Incident& incident : history.chronicle.incidents) {
    all.incidents.resize(std::max<std::size_t>(all.incidents.size(), incident.number));
    all.incidents[incident.number - 1] = incident;
  }
}

std::vector<Rank> World::ranks(const std::string& job) const {
  std::vector<Rank> ranks;
  for (const Machine& each : machines_) {
    for (const auto& [instance, replica] : each.launchers) {
      if (&replica.training() == &trainings_.at(job))
        std::ranges::copy(replica.ranks(), std::back_inserter(ranks));
    }
  }
  std::ranges::stable_sort(ranks, {}, [](const Rank& rank) { return rank->rank; });
  return ranks;
}

Rank World::rank(const std::string& job, int number) const { return ranks(job).at(number); }

const controller::JobRecord& World::record(const std::string& job) const {
  static const controller::JobRecord blank;
  const auto found = store_.find("job/" + job);
  return found == store_.end() ? blank : std::get<controller::JobRecord>(found->second.record);
}

int World::launchers_alive() const {
  std::size_t count = 0;
  for (const Machine& each : machines_) count += std::max(each.launchers.size(), each.on_disk.size());
  return static_cast<int>(count);
}

}  // namespace npuward::simulation
