#include "recovery/controller/membership.h"

#include <fmt/core.h>

#include <algorithm>

#include "config/stop_signal.h"
#include "recovery/controller/placement.h"
#include "recovery/controller/troubles.h"

namespace npuward::controller {
namespace {

constexpr std::size_t former_pods_kept = 256;

InstanceRecord* find_spare(const Job& job, int replica, Duty for_duty) {
  for (const Duty duty : {Duty::backup, Duty::standby}) {
    if (duty == for_duty) continue;
    for (InstanceRecord* spare : job.with_duty(duty)) {
      const bool suits = duty == Duty::backup ? spare->replica == replica
                                              : may_serve(job.fleet, job.record, *spare, replica);
      if (suits && is_fit(job, *spare) && job.last_status(*spare).failures.empty()) return spare;
    }
  }
  return nullptr;
}

std::vector<int> pids_of(const InstanceStatus& status, const std::vector<int>& ranks) {
  std::vector<int> pids;
  for (const RankStatus& rank : status.ranks) {
    if (std::ranges::find(ranks, rank.rank) != ranks.end()) pids.push_back(rank.pid);
  }
  return pids;
}

void record_pods(Job& job) {
  JobRecord& record = job.record;
  std::vector<PodView> pods;
  std::map<int, const PodView*> before;
  for (const PodView& pod : record.pods) before[pod.index] = &pod;
  for (const InstanceRecord* member : job.members()) {
    const PodView& pod = pods.emplace_back(view_of(record.spec, *member));
    const auto previous = before.find(pod.index);
    if (previous == before.end()) continue;
    if (previous->second->node != pod.node) {
      job.note("Moved",
               fmt::format("replica {} moves from {} to {}", pod.index, previous->second->node, pod.node));
    }
    if (previous->second->instance == pod.instance) before.erase(previous);
  }
  for (const auto& [index, pod] : before) record.former_pods.push_back(*pod);
  const auto excess = std::ssize(record.former_pods) - static_cast<std::ptrdiff_t>(former_pods_kept);
  if (excess > 0) record.former_pods.erase(record.former_pods.begin(), record.former_pods.begin() + excess);
  record.pods = std::move(pods);
}

}  // namespace

PodView view_of(const JobSpec& spec, const InstanceRecord& instance) {
  PodView pod{.index = instance.replica,
              .node = instance.node,
              .instance = instance.id,
              .role = role_of(spec, instance.replica).name,
              .address = instance.site.address};
  for (const AssignedChip& chip : instance.chips) pod.chips.push_back(chip.logic_id);
  return pod;
}

std::vector<int> missing_replicas(const Job& job) {
  std::vector<bool> served(replica_count(job.record.spec));
  for (const InstanceRecord* member : job.members()) served.at(member->replica) = true;
  std::vector<int> missing;
  for (int replica = 0; std::cmp_less(replica, served.size()); ++replica) {
    if (!served[replica]) missing.push_back(replica);
  }
  return missing;
}

Result<> fill(Job& job, const std::vector<int>& replicas, Duty duty) {
  std::vector<int> without_spare;
  for (const int replica : replicas) {
    InstanceRecord* spare = find_spare(job, replica, duty);
    if (spare == nullptr) {
      without_spare.push_back(replica);
      continue;
    }
    // Its command has run with another replica's variables.
    spare->must_restart |= spare->replica != replica;
    spare->replica = replica;
    spare->duty = duty;
  }
  return job.acquire(without_spare, duty);
}

Seat seat_among_members(const Job& job, int replica) {
  Seat seat{.chips_in_all = role_of(job.record.spec, replica).npus};
  for (const InstanceRecord* member : job.members()) {
    if (member->replica == replica) continue;
    const int chips = static_cast<int>(member->chips.size());
    ++seat.replicas;
    seat.chips_in_all += chips;
    seat.index += member->replica < replica ? 1 : 0;
    seat.chips_before += member->replica < replica ? chips : 0;
  }
  return seat;
}

bool can_host(const Job& job, const InstanceRecord& instance) {
  const Node& node = job.node_of(instance);
  const InstanceStatus* status = node.status_of(instance.id);
  // Until it has taken up its last generation, the ports that it shows may be that one's.
  return node.contact == Contact::heard && status != nullptr && status->store_port != 0 &&
         status->generation == instance.directive.generation.number && status->phase < InstancePhase::stuck;
}

void open_generation(Job& job, const InstanceRecord& host) {
  const Node& node = job.node_of(host);
  const InstanceStatus& status = *node.status_of(host.id);
  JobRecord& record = job.record;
  record.generation = {record.generation.number + 1, host.id,
                       record.runs_in_pods ? host.site.address : node.report.address, status.store_port,
                       status.command_port};
  record.generation_began = job.now;
  record.started = record.started.value_or(job.now);
  record.first_success.reset();
  record.noted.clear();
}

bool start_generation(Job& job) {
  const std::vector<InstanceRecord*> members = job.members();
  const bool all_up = std::ranges::all_of(members, [&](const InstanceRecord* member) {
    return member->directive.goal != Goal::idle ||
           (job.fresh_status(*member) != nullptr && is_fit(job, *member));
  });
  if (members.empty() || !all_up || !can_host(job, *members.front())) return false;

  JobRecord& record = job.record;
  Recovery& recovery = record.recovery;
  recovery.step_reached = std::max(recovery.step_reached, job.step());
  open_generation(job, *members.front());
  Seat seat{.replicas = static_cast<int>(members.size())};
  for (const InstanceRecord* member : members) seat.chips_in_all += static_cast<int>(member->chips.size());
  for (InstanceRecord* member : members) {
    const Goal goal = member->directive.goal;
    const bool restarts =
        std::exchange(member->must_restart, false) || goal == Goal::idle || goal >= Goal::stop;
    const InstanceStatus& status = job.last_status(*member);
    const bool was_member = goal >= Goal::train && !restarts;
    Job::direct(*member,
                {.goal = Goal::train,
                 .attempt = member->directive.attempt + (restarts ? 1 : 0),
                 .seat = seat,
                 .generation = record.generation,
                 .commit = record.commit,
                 .replace_pids = pids_of(status, was_member ? recovery.replace_ranks : std::vector<int>{}),
                 .refresh_pids = pids_of(status, was_member ? recovery.refresh_ranks : std::vector<int>{}),
                 .hang_patience = record.hang_patience});
    ++seat.index;
    seat.chips_before += static_cast<int>(member->chips.size());
  }
  recovery.vacancies.clear();
  recovery.replace_ranks.clear();
  record.budgets.failed_launches = 0;
  record.budgets.shunned_nodes.clear();
  record_pods(job);
  job.enter(Phase::starting);
  return true;
}

void stop_members(Job& job, StopStyle style) {
  const Goal goal = style == StopStyle::forced ? Goal::kill : Goal::stop;
  Recovery& recovery = job.record.recovery;
  recovery.step_reached = std::max(recovery.step_reached, job.step());
  bool any_started = false;
  for (InstanceRecord* member : job.members()) {
    Directive directive = member->directive;
    any_started |= directive.goal != Goal::idle && directive.goal < goal;
    // An idle instance has nothing to stop, and its launcher may not even exist yet.
    if (directive.goal == Goal::idle || directive.goal >= goal) continue;
    directive.group_is_broken = style != StopStyle::graceful || directive.goal != Goal::train;
    directive.goal = goal;
    directive.replace_pids = pids_of(job.last_status(*member), recovery.replace_ranks);
    Job::direct(*member, directive);
  }
  recovery.replace_ranks.clear();
  recovery.refresh_ranks.clear();
  if (any_started) {
    job.note("Stopping", goal == Goal::kill ? "SIGKILL to every rank"
                                            : fmt::format("{} to every rank, with {} to save",
                                                          stop_signal_name(job.policy.stop_signal),
                                                          format_duration(job.policy.grace_period)));
  }
  job.enter(Phase::stopping);
}

}  // namespace npuward::controller
