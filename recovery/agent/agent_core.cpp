#include "recovery/agent/agent_core.h"

#include <algorithm>
#include <utility>

namespace npuward::agent {
namespace {

constexpr Duration heartbeat_interval = 1s;
constexpr Duration launcher_answer_timeout = 15s;
constexpr Duration launcher_reconnect_timeout = 1s;

bool shows_new_failure(const InstanceStatus& before, const InstanceStatus& after) {
  return !after.failures.empty() &&
         (before.failures.empty() || before.failures.back() != after.failures.back());
}

}  // namespace

Core::Core(Time now, std::string address, Duration probe_interval, NodeHealth last_known)
    : stamp_{.life = now.time_since_epoch().count()},
      address_(std::move(address)),
      probe_interval_(probe_interval),
      health_{.reason = "the agent has just started", .chips = std::move(last_known.chips)},
      next_report_(now),
      next_probe_(now) {}

void Core::handle(Time now, const Event& event) {
  std::visit([&](const auto& specific) { on(now, specific); }, event);
}

void Core::on(Time now, const NodeOrder& message) {
  if (message.agent_life != stamp_.life || message.stamp <= last_order_) return;
  last_order_ = message.stamp;
  const InstanceOrder& order = message.order;
  const Goal goal = order.directive.goal;

  const auto [position, is_new] = instances_.try_emplace(order.instance);
  Instance& instance = position->second;
  if (is_new) {
    // Each job's record is stored apart, so after a crash of the controller two of them can name one chip.
    const bool is_taken = std::ranges::any_of(
        order.launch.chips,
        [held = held_chips()](const AssignedChip& chip) { return held.contains(chip.address); });
    instance.status = {.instance = order.instance,
                       .job = order.job,
                       .chips = order.launch.chips,
                       .job_name = order.job_name};
    // Every instance begins idle, so any other goal is for a launcher that this node has lost.
    if (goal == Goal::idle && is_taken) {
      mark_gone(now, instance, FailureKind::launcher, "another replica has its chips");
    } else if (goal == Goal::idle) {
      actions_.emplace_back(StartLauncher{order});
    } else {
      mark_gone(now, instance, FailureKind::vanished, "the node has no record of its launcher");
    }
  }
  if (instance.status.phase == InstancePhase::gone) {
    if (goal != Goal::forget) return;
    actions_.emplace_back(ForgetLauncher{order.instance});
    instances_.erase(position);
    next_report_ = now;
  } else if (goal != Goal::forget) {
    instance.order = order;
    actions_.emplace_back(order);
    if (goal >= Goal::stop && order.revision > instance.status.revision && !instance.answer_by) {
      instance.answer_by = now + launcher_answer_timeout;
    }
  }
}

void Core::on(Time now, const InstanceStatus& status) {
  const auto found = instances_.find(status.instance);
  if (found == instances_.end() || found->second.status.phase == InstancePhase::gone) return;
  Instance& instance = found->second;
  if (shows_new_failure(instance.status, status)) owe_probe(now);
  if (instance.order && instance.order->revision > status.revision) {
    actions_.emplace_back(*instance.order);
  } else {
    instance.answer_by.reset();
  }

  // A launcher runs as the job's user, so it has no say in what it holds.
  InstanceStatus updated = status;
  updated.job = instance.status.job;
  updated.job_name = instance.status.job_name;
  updated.chips = instance.status.chips;
  instance.status.pace = updated.pace;
  if (instance.status != updated) next_report_ = now;
  instance.status = std::move(updated);
}

void Core::on(Time now, const LauncherFound& found) {
  Instance& instance = instances_[found.instance];
  instance.status = {
      .instance = found.instance, .job = found.job, .chips = found.chips, .job_name = found.job_name};
  if (found.alive) launchers_awaited_until_ = now + launcher_reconnect_timeout;
  if (!found.alive)
    mark_gone(now, instance, FailureKind::vanished, "its launcher ended while the agent was down");
}

void Core::on(Time now, const LauncherEnded& ended) {
  const auto found = instances_.find(ended.instance);
  if (found == instances_.end()) return;
  Instance& instance = found->second;
  const bool was_released = instance.order && instance.order->directive.goal == Goal::release;
  if (!was_released) owe_probe(now);
  mark_gone(now, instance, FailureKind::launcher, ended.how);
}

void Core::on(Time now, const Probed& probed) {
  probing_ = false;
  probe_owed_ = std::exchange(running_probe_is_stale_, false);
  health_ = probed.health;
  next_report_ = now;
}

void Core::on(Time now, const ControllerReached& /*reached*/) { next_report_ = now; }

// The controller may have given out chips in orders that we have not had.
void Core::on(Time /*now*/, const ControllerLost& /*lost*/) { hands_off_.reset(); }

void Core::on(Time /*now*/, const NodeMode& mode) { hands_off_ = mode.hands_off; }

void Core::show(NodeHealth health, bool observe) {
  health_ = std::move(health);
  observe_ = observe;
}

std::set<ChipAddress> Core::held_chips() const {
  std::set<ChipAddress> held;
  for (const auto& [id, instance] : instances_) {
    if (instance.status.phase == InstancePhase::gone) continue;
    for (const AssignedChip& chip : instance.status.chips) held.insert(chip.address);
  }
  return held;
}

void Core::mark_gone(Time now, Instance& instance, FailureKind kind, std::string summary) {
  instance.status.phase = InstancePhase::gone;
  instance.status.failures.push_back(
      {.kind = kind, .generation = instance.status.generation, .time = now, .summary = std::move(summary)});
  instance.answer_by.reset();
  next_report_ = now;
}

void Core::owe_probe(Time now) {
  probe_owed_ = true;
  running_probe_is_stale_ = probing_;
  next_probe_ = now;
}

std::vector<Action> Core::decide(Time now) {
  for (auto& [id, instance] : instances_) {
    if (!instance.answer_by || now < *instance.answer_by) continue;
    if (std::exchange(instance.killed, true)) {
      instance.answer_by.reset();
      instance.status.phase = InstancePhase::stuck;
      next_report_ = now;
    } else {
      actions_.emplace_back(KillLauncher{id});
      instance.answer_by = now + launcher_answer_timeout;
    }
  }
  // A first report without our launchers' word would show the controller a job with no surviving rank.
  const auto is_unheard = [](const auto& entry) {
    return entry.second.status.phase == InstancePhase::unheard;
  };
  if (stamp_.sequence == 0 && now < launchers_awaited_until_ && std::ranges::any_of(instances_, is_unheard))
    next_report_ = launchers_awaited_until_;
  if (now >= next_report_) {
    ++stamp_.sequence;
    NodeReport report{.stamp = stamp_,
                      .address = address_,
                      .health = health_,
                      .probe_owed = probe_owed_,
                      .observe = observe_,
                      .hands_off = hands_off_};
    for (const auto& [id, instance] : instances_) report.instances.push_back(instance.status);
    actions_.emplace_back(std::move(report));
    next_report_ = now + heartbeat_interval;
  }
  // After the report, so that starting npu-smi never delays a recovery.
  if (!probing_ && now >= next_probe_) {
    probing_ = true;
    next_probe_ = now + probe_interval_;
    actions_.emplace_back(Probe{});
  }
  return std::exchange(actions_, {});
}

// Launchers' deadlines are long enough to be checked at heartbeats.
Time Core::next_deadline() const { return probing_ ? next_report_ : std::min(next_report_, next_probe_); }

}  // namespace npuward::agent
