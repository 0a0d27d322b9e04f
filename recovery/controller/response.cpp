#include "recovery/controller/response.h"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>

#include "recovery/controller/blame.h"
#include "recovery/controller/ladder.h"
#include "recovery/controller/membership.h"
#include "recovery/controller/silence.h"

namespace npuward::controller {
namespace {

// Peers can notice a death before its own node has reported it, or has missed a heartbeat.
constexpr Duration cause_timeout = 1500ms;
constexpr Duration fault_tolerated_for = 60s;
constexpr int rounds_per_rung = 8;

bool contains(const auto& items, const auto& item) { return std::ranges::find(items, item) != items.end(); }

void append(std::vector<int>& to, const std::vector<int>& ranks) {
  for (const int rank : ranks) {
    if (!contains(to, rank)) to.push_back(rank);
  }
}

bool all_are(const std::vector<Trouble>& troubles, TroubleKind kind) {
  return std::ranges::all_of(troubles, [&](const Trouble& trouble) { return trouble.kind == kind; });
}

// What needs mending: not sub-health, which has its own strategy, nor the echoes of another trouble.
std::vector<Trouble> causes_among(std::vector<Trouble> troubles) {
  troubles = urgent(std::move(troubles));
  if (!all_are(troubles, TroubleKind::peer_error)) {
    std::erase_if(troubles, [](const Trouble& trouble) { return trouble.kind == TroubleKind::peer_error; });
  }
  return troubles;
}

bool is_faulty(const InstanceRecord& member, const std::vector<Trouble>& causes) {
  return std::ranges::any_of(causes, [&](const Trouble& cause) {
    return cause.instance == member.id && cause.kind != TroubleKind::peer_error;
  });
}

std::vector<int> surviving_ranks(const Job& job, const std::vector<Trouble>& causes) {
  std::vector<int> struck;
  for (const Trouble& cause : causes) {
    if (cause.kind != TroubleKind::peer_error) append(struck, cause.ranks);
  }
  std::vector<int> survivors;
  for (const InstanceRecord* member : job.members()) {
    const InstanceStatus& status = job.last_status(*member);
    if (job.is_silent(*member) || status.phase != InstancePhase::running ||
        member->directive.goal < Goal::train)
      continue;
    for (const RankStatus& rank : status.ranks) {
      const bool can_save =
          rank.recoverable ? rank.holds_state && !rank.overdue : rank.handles_sigterm == true;
      if (can_save && rank.phase != RankPhase::exited && !contains(struck, rank.rank))
        survivors.push_back(rank.rank);
    }
  }
  return survivors;
}

Circumstances circumstances_of(const Job& job, const std::vector<Trouble>& causes) {
  const auto members = job.members();
  const auto faulty = std::ranges::count_if(
      members, [&](const InstanceRecord* member) { return is_faulty(*member, causes); });
  // A new replica runs the command from its start, so it could not join a later `npuward run` of it.
  const bool is_first_run = std::ranges::all_of(
      members, [&](const InstanceRecord* member) { return job.last_status(*member).run <= 1; });
  const auto worst =
      std::ranges::max_element(causes, {}, [](const Trouble& cause) { return first_rung(cause.kind); });
  return {.worst = worst == causes.end() ? TroubleKind::peer_error : worst->kind,
          .has_library = job.obeys_orders(),
          .can_replace_replica = (faulty > 0 || !job.record.recovery.vacancies.empty()) &&
                                 faulty < std::ssize(members) && is_first_run && !old_group_may_go_on(job),
          .has_surviving_rank = !surviving_ranks(job, causes).empty(),
          .floor = job.record.recovery.floor};
}

void name_strategy(Job& job, Rung rung) {
  Incident* incident = job.open_incident();
  job.record.recovery.rung = rung;
  if (incident != nullptr && std::exchange(incident->strategy, name_of(rung)) != name_of(rung)) {
    job.note("Recovering", fmt::format("strategy {}", name_of(rung)));
  }
}

void mend_in_place(Job& job, const std::vector<Trouble>& causes) {
  Recovery& recovery = job.record.recovery;
  for (const Trouble& cause : causes) {
    if (cause.kind == TroubleKind::peer_error) continue;
    const bool keeps_process = cause.kind == TroubleKind::device_error && allows(job.policy, Rung::retry);
    append(keeps_process ? recovery.refresh_ranks : recovery.replace_ranks, cause.ranks);
    if (InstanceRecord* member = job.find_instance(cause.instance); cause.source && member != nullptr) {
      member->tolerated.push_back({cause.source->chip, cause.source->code, job.now + fault_tolerated_for});
    }
  }
}

void replace_replicas(Job& job, const std::vector<Trouble>& causes, Rung rung) {
  for (InstanceRecord* member : job.members()) member->must_restart |= is_faulty(*member, causes);
  job.release_if([&](const InstanceRecord& instance) {
    // A replica whose node is sound starts afresh there, where its standby interpreters are.
    const bool goes =
        is_faulty(instance, causes) && (rung == Rung::elastic_training || !is_fit(job, instance));
    if (goes) append(job.record.recovery.vacancies, {instance.replica});
    return goes;
  });
}

void begin_dump(Job& job, const std::vector<Trouble>& causes) {
  const std::vector<int> survivors = surviving_ranks(job, causes);
  const auto members = job.members();
  const auto host = std::ranges::find_if(members, [&](const InstanceRecord* member) {
    return can_host(job, *member) && job.last_status(*member).phase == InstancePhase::running;
  });
  if (host == members.end()) return escalate(job, "no survivor can host the dump");
  open_generation(job, **host);
  for (InstanceRecord* member : members) {
    if (member->directive.goal < Goal::train) continue;
    Job::direct(*member, {.goal = Goal::dump,
                          .attempt = member->directive.attempt,
                          .seat = member->directive.seat,
                          .generation = job.record.generation,
                          .ranks = survivors});
  }
  job.enter(Phase::dumping);
}

void stop_for(Job& job, const std::vector<Trouble>& causes, Rung rung) {
  // A rank that hangs would not answer SIGTERM either.
  for (const Trouble& cause : causes) {
    if (cause.kind == TroubleKind::hang) append(job.record.recovery.replace_ranks, cause.ranks);
  }
  if (job.policy.fault_scheduling == FaultScheduling::force && rung != Rung::dump)
    return stop_members(job, StopStyle::forced);
  const bool group_is_whole =
      job.record.phase == Phase::training && std::ranges::all_of(causes, [](const Trouble& cause) {
        return cause.source || cause.ranks_are_saving;
      });
  stop_members(job, group_is_whole ? StopStyle::graceful : StopStyle::after_failure);
}

void plan(Job& job, const std::vector<Trouble>& causes) {
  Recovery& recovery = job.record.recovery;
  recovery.step_reached = std::max(recovery.step_reached, job.step());
  recovery.uses_library |= job.obeys_orders();
  if (!recovery.out_of_retries.empty()) recovery.floor = std::max(recovery.floor, Rung::dump);
  if (job.record.verdict) recovery.floor = Rung::exit;

  const Circumstances circumstances = circumstances_of(job, causes);
  const auto [rung, need_library] = choose_rung(job.policy, circumstances);
  // `npuward run` allows these by default, so it says so only once.
  if (!need_library.empty() && (!job.is_pinned() || job.record.generation.number == 1)) {
    std::vector<std::string_view> names;
    for (const Rung skipped : need_library) names.push_back(name_of(skipped));
    job.note("StrategySkipped", fmt::format("{}: only for ranks inside the npuward trainer library's loop",
                                            fmt::join(names, ", ")));
  }
  if (rung >= Rung::recover && !job.record.verdict && recovery.out_of_retries.empty() &&
      !count_reschedule(job)) {
    name_strategy(job, Rung::exit);
    return stop_for(job, causes, Rung::exit);
  }

  if (rung >= Rung::dump) {
    name_strategy(job, rung);
    return rung == Rung::dump && circumstances.has_library ? begin_dump(job, causes)
                                                           : stop_for(job, causes, rung);
  }
  // The incident keeps the name of the lowest rung that it has needed.
  name_strategy(job, recovery.rounds > 0 ? std::max(rung, recovery.rung) : rung);
  if (rung <= Rung::recover_in_place) {
    mend_in_place(job, causes);
  } else {
    replace_replicas(job, causes, rung);
  }
  if (job.record.phase != Phase::regrouping) {
    ++recovery.rounds;
    job.enter(Phase::regrouping);
  }
}

// Silence is not death, and with fault-scheduling off a chip's fault is no reason to act.
bool can_be_left_alone(Job& job, const std::vector<Trouble>& troubles) {
  if (troubles.empty()) return true;
  const bool silence_matters = is_held_up_by_silence(job);
  const bool ignores_chips = job.policy.fault_scheduling == FaultScheduling::off;
  const bool left_alone = std::ranges::all_of(troubles, [&](const Trouble& trouble) {
    return (is_only_silence(job, trouble) && !silence_matters) || (trouble.source && ignores_chips);
  });
  if (!left_alone) return false;
  for (const Trouble& trouble : troubles) {
    if (!job.first_time(trouble.cause)) continue;
    job.warn(trouble.source ? "FaultIgnored" : "NodeSilent",
             trouble.source ? trouble.cause + "; fault-scheduling is off"
                            : trouble.node + " is silent; the job is left alone unless its peers fail");
  }
  return true;
}

void leave_groups(Job& job) {
  for (InstanceRecord* member : job.members()) {
    if (member->directive.goal == Goal::train || member->directive.goal == Goal::pause)
      Job::direct(*member, Goal::leave);
  }
}

void decide_verdict(Job& job, const Trouble& culprit, bool was_shrinking) {
  // Ranks that stop together exit 0 when one of them is signalled, so only a crash that came later is
  // excused. And never the leader's, which writes the result.
  const auto& first_success = job.record.first_success;
  const bool is_own_failure =
      (culprit.kind == TroubleKind::crash || culprit.kind == TroubleKind::replica_failed) &&
      culprit.exit_code != 128 + SIGTERM;
  if (first_success && *first_success < job.now && is_own_failure &&
      culprit.instance != job.members().front()->id) {
    job.record.verdict = {JobState::succeeded, "a replica succeeded; afterwards, " + culprit.cause};
  } else if (culprit.kind == TroubleKind::fatal && !was_shrinking) {
    job.record.verdict = {JobState::failed, culprit.cause};
  } else if (job.policy.fault_scheduling == FaultScheduling::off &&
             restart_policy_of(job, culprit) == RestartPolicy::never) {
    job.record.verdict = {JobState::failed, culprit.cause + "; fault-scheduling is off"};
  }
}

}  // namespace

Rung rung_for(const Job& job, const Trouble& trouble) {
  Circumstances circumstances = circumstances_of(job, {trouble});
  circumstances.floor = Rung::retry;
  return choose_rung(job.policy, circumstances).rung;
}

bool respond(Job& job, std::vector<Trouble> troubles) {
  JobRecord& record = job.record;
  troubles = urgent(std::move(troubles));
  if (can_be_left_alone(job, troubles)) return false;
  weigh_peers_evidence(job, troubles);
  // Acting needs word from every member, or the knowledge that none will come.
  if (job.awaits_a_member()) return true;
  if (all_are(troubles, TroubleKind::peer_error)) {
    record.waiting_since = record.waiting_since.value_or(job.now);
    const bool one_is_late = job.any_member([&](const InstanceRecord& member) {
      return !job.is_silent(member) && job.node_of(member).silence.missed_beats == 1;
    });
    if (!job.reached(*record.waiting_since + cause_timeout) || one_is_late) return true;
  }

  const std::vector<Trouble> causes = causes_among(std::move(troubles));
  // State that cannot be spread over fewer ranks is the rung's failure, not the job's.
  const bool was_shrinking =
      record.phase == Phase::starting && record.recovery.rung == Rung::elastic_training;
  assign_blame(job, causes.front());
  decide_verdict(job, causes.front(), was_shrinking);
  if (record.recovery.rounds >= rounds_per_rung) {
    escalate(job, fmt::format("no generation held in {} tries", rounds_per_rung));
  } else {
    plan(job, causes);
  }
  return true;
}

void escalate(Job& job, const std::string& why) {
  Recovery& recovery = job.record.recovery;
  if (const Incident* incident = job.open_incident()) {
    job.warn("StrategyFailed", fmt::format("{}: {}", incident->strategy, why));
  } else {
    job.begin_incident({.cause = why, .rule = "recover-strategy", .actor = "controller"});
  }
  recovery.floor = std::min(Rung::exit, static_cast<Rung>(static_cast<int>(recovery.rung) + 1));
  recovery.rounds = 0;
  plan(job, causes_among(find_troubles(job)));
}

bool replace_overdue(Job& job) {
  std::vector<int> overdue;
  for (const InstanceRecord* member : job.members()) {
    const InstanceStatus* status = job.fresh_status(*member);
    if (status == nullptr) continue;
    for (const RankStatus& rank : status->ranks) {
      if (rank.overdue) overdue.push_back(rank.rank);
    }
  }
  if (overdue.empty()) return false;
  // They may hold the last valid copy, which is worth a grace period's wait.
  const bool another_copy = job.any_rank(
      [](const RankStatus& rank) { return rank.holds_state && rank.phase == RankPhase::waiting; });
  if (!another_copy && !job.reached(job.record.phase_began + job.policy.grace_period)) return false;

  job.warn("SurvivorStuck",
           describe_ranks(overdue) + " did not leave the old group in time, and will be replaced");
  Recovery& recovery = job.record.recovery;
  if (++recovery.rounds > rounds_per_rung) {
    escalate(job, "survivors kept getting stuck");
    return true;
  }
  if (recovery.rung == Rung::retry) name_strategy(job, Rung::recover_in_place);
  append(recovery.replace_ranks, overdue);
  job.enter(Phase::regrouping);
  return true;
}

void continue_regrouping(Job& job) {
  JobRecord& record = job.record;
  Recovery& recovery = record.recovery;
  if (job.awaits_a_member()) return leave_groups(job);
  // Dead ranks are replaced by any new generation. Only a replica that has since become unfit changes the
  // plan.
  std::vector<Trouble> causes = causes_among(find_troubles(job));
  std::erase_if(causes, [&](const Trouble& cause) {
    const InstanceRecord* member = job.find_instance(cause.instance);
    return first_rung(cause.kind) < Rung::recover || member == nullptr ||
           (member->must_restart && is_fit(job, *member));
  });
  if (!causes.empty() && !old_group_may_go_on(job)) {
    if (is_hardware(causes.front().kind)) blame_hardware(job, causes.front());
    plan(job, causes);
    if (record.phase != Phase::regrouping) return;
  }

  std::vector<int> unfilled;
  for (const int replica : recovery.vacancies) {
    const auto filled =
        recovery.rung == Rung::recover || std::ssize(job.members()) < record.spec.batch.min_available
            ? fill(job, {replica}, Duty::member)
            : fail("");
    if (filled) continue;
    unfilled.push_back(replica);
    record.waits_for = filled.error();
  }
  recovery.vacancies = unfilled;
  const bool spare_may_report = !unfilled.empty() && recovery.rung == Rung::recover && job.may_yet_acquire();
  if (spare_may_report) return leave_groups(job);
  if (!unfilled.empty() && allows(job.policy, Rung::elastic_training) &&
      std::ssize(job.members()) >= record.spec.batch.min_available) {
    name_strategy(job, Rung::elastic_training);
    recovery.vacancies.clear();
  }

  if (recovery.vacancies.empty() && !old_group_may_go_on(job) && job.reached(record.budgets.not_before) &&
      start_generation(job))
    return job.end_stage("regroup");
  leave_groups(job);
  if (job.reached(std::max(record.phase_began, record.budgets.not_before) +
                  job.policy.wait_reschedule_timeout)) {
    job.end_stage("wait for a node");
    escalate(job, "no node within " + format_duration(job.policy.wait_reschedule_timeout));
  }
}

void continue_dumping(Job& job) {
  std::optional<std::string> result;
  for (const InstanceRecord* member : job.members()) {
    const InstanceStatus* status = job.fresh_status(*member);
    if (status == nullptr) continue;
    if (status->dump_result && result != "") result = status->dump_result;
    for (const RankStatus& rank : status->ranks) {
      const bool drops_out =
          contains(member->directive.ranks, rank.rank) && (rank.overdue || rank.phase == RankPhase::exited);
      if (drops_out && !result) result = describe_ranks({rank.rank}) + " dropped out";
    }
  }
  if (!result && !job.awaits_a_member() && job.reached(job.record.phase_began + job.policy.grace_period))
    result = "it outlasted the grace period";
  if (!result) return;
  job.end_stage("dump");
  if (!result->empty()) return escalate(job, *result);
  job.note("Saved", fmt::format("the survivors wrote a checkpoint of step {}",
                                job.record.commit.value_or(Commit{}).step));
  stop_members(job, StopStyle::forced);
}

}  // namespace npuward::controller
