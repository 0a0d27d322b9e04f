#include "recovery/controller/spares.h"

#include <fmt/core.h>

#include <algorithm>

#include "recovery/controller/blame.h"
#include "recovery/controller/membership.h"
#include "recovery/controller/placement.h"
#include "recovery/controller/response.h"

namespace npuward::controller {
namespace {

constexpr Duration spare_retry_delay = 30s;
constexpr Duration warm_up_timeout = 15min;
constexpr Duration pause_timeout = 15min;

// A drain is an operator's order, so it moves any job, and always lets it save.
SubHealthyStrategy strategy_for(const JobPolicy& policy, const Trouble& trouble) {
  const SubHealthyStrategy strategy = policy.sub_healthy_strategy;
  if (trouble.kind == TroubleKind::drain)
    return strategy == SubHealthyStrategy::hot_switch ? strategy : SubHealthyStrategy::grace_exit;
  return policy.fault_scheduling == FaultScheduling::off ? SubHealthyStrategy::ignore : strategy;
}

void begin_sub_health_incident(Job& job, const Trouble& trouble) {
  const std::string_view strategy = name_of(strategy_for(job.policy, trouble));
  const bool is_drain = trouble.kind == TroubleKind::drain;
  Incident incident =
      incident_for(trouble, is_drain ? "node drain" : fmt::format("subHealthyStrategy: {}", strategy));
  incident.strategy = strategy;
  job.close_incident(IncidentOutcome::cancelled);
  job.begin_incident(std::move(incident));
  job.record.recovery.uses_library = job.obeys_orders();
  job.record.recovery.rescheduled = is_drain;
}

bool can_switch_live(const Job& job) {
  return job.obeys_orders() && job.policy.process_recovery != ProcessRecovery::pause &&
         job.all_members([](const InstanceStatus& status) { return status.run == 1; });
}

// A spare's command may run only if it is known to hand its ranks over. Any other would start training.
Goal spare_goal(const Job& job, Duty duty) {
  if (duty == Duty::backup && can_switch_live(job)) return Goal::prepare;
  return job.all_members([](const InstanceStatus& status) { return status.run == 1; }) ? Goal::warm
                                                                                       : Goal::idle;
}

void warm_up(Job& job, InstanceRecord& spare) {
  Directive directive = spare.directive;
  if (job.fresh_status(spare) == nullptr) return;
  directive.goal = std::max(directive.goal, spare_goal(job, spare.duty));
  if (directive.goal == Goal::idle) return;
  if (std::exchange(spare.must_restart, false) || directive.attempt == 0) {
    ++directive.attempt;
    directive.seat = seat_among_members(job, spare.replica);
    // Start scripts expect an address, although this generation is not theirs.
    directive.generation = job.record.generation;
    directive.generation.number = 0;
  }
  if (directive.preludes.empty()) directive.preludes = job.last_status(*job.members().back()).preludes;
  Job::direct(spare, directive);
}

bool is_ready(const Job& job, const InstanceRecord& backup) {
  const InstanceStatus* status = job.fresh_status(backup);
  if (status == nullptr || backup.must_restart || backup.directive.goal < spare_goal(job, Duty::backup))
    return false;
  if (backup.directive.goal == Goal::warm) return status->standbys_ready;
  return backup.directive.goal == Goal::idle ||
         (!status->ranks.empty() && std::ranges::all_of(status->ranks, &RankStatus::recoverable));
}

void release_useless_spares(Job& job, const std::vector<int>& wanted) {
  job.release_if([&](const InstanceRecord& spare) {
    if (spare.duty == Duty::member) return false;
    if (spare.duty == Duty::backup && std::ranges::find(wanted, spare.replica) == wanted.end()) return true;
    if (job.is_awaited(spare)) return false;
    const InstanceStatus& status = job.last_status(spare);
    if (status.failures.empty() && status.phase < InstancePhase::stopped) return !is_fit(job, spare);
    const std::string why = status.failures.empty() ? "its command ended" : status.failures.front().summary;
    job.warn("SpareFailed", fmt::format("the {} on {} failed: {}", name_of(spare.duty), spare.node, why));
    job.record.budgets.no_spares_before = job.now + spare_retry_delay;
    return true;
  });
}

std::string describe_wait(const Job& job, const std::vector<Trouble>& sick, int replica) {
  const auto trouble = std::ranges::find(
      sick, replica, [&](const Trouble& each) { return job.find_instance(each.instance)->replica; });
  return fmt::format("{}training continues while replica {} waits",
                     trouble == sick.end() ? "" : trouble->cause + "; ", replica);
}

void acquire_spares(Job& job, const std::vector<int>& wanted, const std::vector<Trouble>& sick) {
  job.has_tended_spares = true;
  if (!job.reached(job.record.budgets.no_spares_before)) return;
  for (const int replica : wanted) {
    const auto backups = job.with_duty(Duty::backup);
    if (std::ranges::find(backups, replica, &InstanceRecord::replica) != backups.end()) continue;
    if (const auto filled = fill(job, {replica}, Duty::backup); !filled) {
      // A pod takes its time, and the others that are wanted can start meanwhile.
      if (job.record.runs_in_pods && job.may_yet_acquire()) continue;
      if (job.first_time("no spare"))
        job.warn("NoSpare", describe_wait(job, sick, replica) + " for " + filled.error());
      return;
    }
  }
  const int last_replica = replica_count(job.record.spec) - 1;
  while (std::ssize(job.with_duty(Duty::standby)) < job.policy.standby_replicas &&
         job.acquire({last_replica}, Duty::standby)) {
  }
}

const InstanceRecord* backup_of(const Job& job, const InstanceRecord& member) {
  const auto backups = job.with_duty(Duty::backup);
  const auto found = std::ranges::find(backups, member.replica, &InstanceRecord::replica);
  return found == backups.end() ? nullptr : *found;
}

void begin_switch(Job& job) {
  job.end_stage("warm the backup");
  if (job.open_incident() != nullptr && !count_reschedule(job)) return stop_members(job, StopStyle::graceful);
  if (!can_switch_live(job)) {
    job.note("SaveAndResume",
             "the backup is ready; without the trainer library, hotSwitch saves and resumes");
    return stop_members(job, StopStyle::graceful);
  }
  std::vector<int> leaving;
  for (const InstanceRecord* member : job.members()) {
    if (backup_of(job, *member) == nullptr) continue;
    for (const RankStatus& rank : job.last_status(*member).ranks) leaving.push_back(rank.rank);
  }
  for (InstanceRecord* member : job.members()) {
    Directive directive = member->directive;
    directive.goal = Goal::pause;
    directive.ranks = leaving;
    Job::direct(*member, directive);
  }
  job.record.recovery = {
      .rung = Rung::recover, .stage_began = job.now, .uses_library = true, .rescheduled = true};
  job.note("Pausing", "the backup is ready; all ranks pause at the next step boundary");
  job.enter(Phase::pausing);
}

void advance_backups(Job& job, const std::vector<Trouble>& sick) {
  const auto backups = job.with_duty(Duty::backup);
  const auto relieved = std::ranges::find_if(sick, [&](const Trouble& trouble) {
    return backup_of(job, *job.find_instance(trouble.instance)) != nullptr;
  });
  if (relieved == sick.end()) {
    job.close_incident(IncidentOutcome::cancelled);
  } else if (job.open_incident() == nullptr) {
    begin_sub_health_incident(job, *relieved);
    job.note("Warming", fmt::format("a backup starts on {} while training continues", backups.front()->node));
  }
  if (backups.empty()) return;

  const bool all_joined = !can_switch_live(job) || !job.any_rank([](const RankStatus& rank) {
    return rank.phase != RankPhase::training;
  });
  if (all_joined &&
      std::ranges::all_of(backups, [&](const InstanceRecord* backup) { return is_ready(job, *backup); })) {
    begin_switch(job);
  } else if (job.open_incident() != nullptr &&
             job.reached(job.record.recovery.stage_began + warm_up_timeout)) {
    job.warn("SpareFailed", "the backup was not ready within " + format_duration(warm_up_timeout));
    job.record.budgets.no_spares_before = job.now + spare_retry_delay;
    release_useless_spares(job, {});
  }
}

// Gives the troubles that hotSwitch is to deal with.
std::vector<Trouble> apply_sub_health_strategy(Job& job, std::vector<Trouble> sick) {
  const char* why =
      avoids_sub_health(job.policy) ? "fault-scheduling is off" : "subHealthyStrategy is ignore";
  std::erase_if(sick, [&](const Trouble& trouble) {
    const bool is_ignored = strategy_for(job.policy, trouble) == SubHealthyStrategy::ignore;
    if (is_ignored && job.first_time(trouble.cause))
      job.warn("FaultIgnored", fmt::format("{}; {}", trouble.cause, why));
    return is_ignored;
  });
  if (sick.empty()) return sick;
  const SubHealthyStrategy strategy = strategy_for(job.policy, sick.front());
  if (strategy == SubHealthyStrategy::hot_switch) return sick;
  begin_sub_health_incident(job, sick.front());
  count_reschedule(job);
  stop_members(job, strategy == SubHealthyStrategy::grace_exit ? StopStyle::graceful : StopStyle::forced);
  return {};
}

}  // namespace

void tend_spares(Job& job, const std::vector<Trouble>& troubles) {
  // None of this is urgent, so it waits until every member answers, and is dropped once the job is finishing.
  const bool one_is_in_doubt = job.any_member([&](const InstanceRecord& member) {
    const InstanceStatus* status = job.fresh_status(member);
    const bool runs = status != nullptr && status->attempt == member.directive.attempt &&
                      status->phase == InstancePhase::running;
    return !runs && !job.has_succeeded(member);
  });
  if (one_is_in_doubt || job.record.first_success) return;
  if (job.any_rank(
          [](const RankStatus& rank) { return rank.phase == RankPhase::detached && rank.recoverable; }))
    return;

  std::vector<Trouble> sick;
  std::ranges::copy_if(troubles, std::back_inserter(sick),
                       [](const Trouble& trouble) { return can_wait(trouble.kind); });
  sick = apply_sub_health_strategy(job, std::move(sick));
  if (job.record.phase != Phase::training) return;

  std::vector<int> wanted = can_switch_live(job) ? missing_replicas(job) : std::vector<int>{};
  for (const Trouble& trouble : sick) wanted.push_back(job.find_instance(trouble.instance)->replica);
  release_useless_spares(job, wanted);
  acquire_spares(job, wanted, sick);
  for (InstanceRecord& instance : job.record.instances) {
    if (instance.duty != Duty::member) warm_up(job, instance);
  }
  advance_backups(job, sick);
}

void continue_pausing(Job& job) {
  if (job.any_has_succeeded() ||
      job.any_rank([](const RankStatus& rank) { return rank.phase == RankPhase::detached; })) {
    // Training finished before the boundary came.
    job.close_incident(IncidentOutcome::cancelled);
    return job.enter(Phase::training);
  }
  if (std::ranges::any_of(job.record.instances, [&](const InstanceRecord& instance) {
        return instance.duty != Duty::standby && job.is_awaited(instance);
      }))
    return;
  const bool all_paused = job.all_members([](const InstanceStatus& status) {
    return std::ranges::all_of(status.ranks,
                               [](const RankStatus& rank) { return rank.phase == RankPhase::waiting; });
  });
  if (!all_paused) {
    if (job.reached(job.record.phase_began + pause_timeout))
      escalate(job, "the ranks did not pause within " + format_duration(pause_timeout));
    return;
  }
  job.end_stage("pause");
  job.record.recovery.step_reached = job.step();
  job.release_if([&](const InstanceRecord& spare) {
    return spare.duty == Duty::backup && (!is_fit(job, spare) || !job.last_status(spare).failures.empty());
  });
  job.release_if([&](const InstanceRecord& member) {
    return member.duty == Duty::member && backup_of(job, member) != nullptr;
  });
  for (InstanceRecord* backup : job.with_duty(Duty::backup)) backup->duty = Duty::member;
  job.enter(Phase::regrouping);
}

}  // namespace npuward::controller
