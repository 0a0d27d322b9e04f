#include "recovery/controller/lifecycle.h"

#include <fmt/format.h>

#include <algorithm>

#include "recovery/controller/blame.h"
#include "recovery/controller/ending.h"
#include "recovery/controller/membership.h"
#include "recovery/controller/orders.h"
#include "recovery/controller/pinned_placement.h"
#include "recovery/controller/pod_requests.h"
#include "recovery/controller/response.h"
#include "recovery/controller/silence.h"
#include "recovery/controller/spares.h"

namespace npuward::controller {
namespace {

// How long pod-level rescheduling holds the healthy replicas' chips while it looks for a node.
constexpr Duration pod_rescheduling_timeout = 12s;
constexpr Duration rejoin_timeout = 10min;
constexpr Duration probe_timeout = 2min;
// Of any back-off or toleration.
constexpr Duration longest_delay = 60s;
constexpr int failed_launch_limit = 5;
constexpr Duration failed_launch_delay = 1s;

// While the job is down, a fault can still show who was to blame.
void reconsider_blame(Job& job) {
  const bool is_unsettled = job.record.budgets.probe_awaited || !job.record.recovery.out_of_retries.empty();
  const Incident* incident = job.open_incident();
  if (!is_unsettled && (incident == nullptr || !incident->charged)) return;
  for (const InstanceRecord* member : job.members()) {
    for (const Trouble& trouble : is_unsettled ? chip_troubles(job, *member) : std::vector<Trouble>{}) {
      if (is_hardware(trouble.kind)) return blame_hardware(job, trouble);
    }
    // A node can be back from a power cut before it was missed.
    for (const Failure& failure : job.last_status(*member).failures) {
      if (failure.kind == FailureKind::vanished)
        return blame_hardware(job, {.node = member->node, .cause = member->node + ": " + failure.summary});
    }
  }
}

// False if launchers keep failing, as when the job's account does not exist.
bool release_unfit_members(Job& job) {
  Budgets& budgets = job.record.budgets;
  std::string launch_failure;
  job.release_if([&](const InstanceRecord& instance) {
    const InstanceStatus& status = job.last_status(instance);
    if (instance.directive.goal == Goal::idle && !status.failures.empty() &&
        status.failures.front().kind == FailureKind::launcher) {
      launch_failure = instance.node + ": " + status.failures.front().summary;
      budgets.shunned_nodes.push_back(instance.node);
    }
    // A pinned job has nowhere else to go, so it keeps its warm interpreters while it waits.
    return job.is_pinned() ? status.phase == InstancePhase::gone || job.is_silent(instance)
                           : !is_fit(job, instance);
  });
  if (launch_failure.empty()) return true;
  if (++budgets.failed_launches >= failed_launch_limit) {
    finish(job, {JobState::failed, launch_failure});
    return false;
  }
  job.warn("LaunchFailed", launch_failure);
  budgets.not_before = job.now + failed_launch_delay;
  return true;
}

void continue_placing(Job& job) {
  JobRecord& record = job.record;
  reconsider_blame(job);
  if (job.awaits_a_member() || !release_unfit_members(job) || !job.reached(record.budgets.not_before)) return;

  if (!record.started && record.instances.empty()) {
    auto secrets = job.fleet.projects.secrets_for(record.spec);
    if (!secrets) return job.wait_for(secrets.error());
    const bool are_new = record.secrets != *secrets;
    record.secrets = std::move(*secrets);
    const auto fits = job.first_time("programs") || are_new ? check_programs(record) : Result<>();
    if (!fits) return finish(job, {JobState::failed, fits.error()});
  }

  if (const auto filled = fill(job, missing_replicas(job), Duty::member); !filled) {
    const bool holds_on =
        job.is_pinned() || job.may_yet_acquire() ||
        (job.policy.pod_rescheduling && !job.reached(record.phase_began + pod_rescheduling_timeout));
    if (!holds_on && !record.instances.empty()) {
      if (job.policy.pod_rescheduling)
        job.warn("JobLevel", "no node for the faulty replica; rescheduling the whole job");
      job.release_if([](const InstanceRecord&) { return true; });
      return continue_placing(job);
    }
    // Pods always take a moment, which is no news.
    if (!record.runs_in_pods || !job.may_yet_acquire()) return job.wait_for(filled.error());
    record.waits_for = filled.error();
    return;
  }
  for (const InstanceRecord& instance : record.instances) {
    if (!job.is_pinned() || is_fit(job, instance)) continue;
    const auto troubles = chip_troubles(job, instance);
    return job.wait_for(troubles.empty() ? "the last processes to die"
                                         : "healthy chips: " + troubles.front().cause);
  }
  record.waits_for.clear();
  if (start_generation(job)) job.end_stage("place");
}

void announce_start(Job& job) {
  JobRecord& record = job.record;
  const auto members = job.members();
  std::vector<std::string> nodes;
  for (const InstanceRecord* member : members) {
    if (nodes.size() < 4) nodes.push_back(member->node);
  }
  if (members.size() > nodes.size()) nodes.push_back(fmt::format("{} more", members.size() - nodes.size()));
  std::string message = fmt::format("generation {} on {}", record.generation.number, fmt::join(nodes, ", "));

  Incident* incident = job.open_incident();
  const auto heard =
      std::ranges::find_if(members, [&](const InstanceRecord* member) { return !job.is_silent(*member); });
  if (const auto& resumption = job.last_status(**heard).resumption) {
    message += fmt::format(", at step {} from {}", resumption->step,
                           resumption->source == "fresh" ? "the start" : resumption->source);
    if (!resumption->note.empty()) message += " (" + resumption->note + ')';
  }
  if (incident != nullptr)
    message += fmt::format(", {} after the fault", format_duration(job.now - incident->opened));
  job.note(incident == nullptr && job.record.recovery.rung == Rung::exit ? "Started" : "Resumed", message);
}

// Ranks that report steps tell what the latest incident cost, though some only after it has closed.
void count_lost_steps(Job& job) {
  JobRecord& record = job.record;
  const InstanceRecord& leader = *job.members().front();
  const InstanceStatus* status = job.fresh_status(leader);
  if (status == nullptr || !status->resumption || !job.first_time("resumed")) return;
  record.step = status->resumption->step;
  record.recovery.refresh_ranks.clear();
  if (!record.incident || record.incident->steps_lost || !record.recovery.step_reached) return;
  record.incident->steps_lost = std::max(0, *record.recovery.step_reached - status->resumption->step);
  record.incident->state_source = status->resumption->source;
}

void continue_starting(Job& job) {
  JobRecord& record = job.record;
  const Recovery& recovery = record.recovery;
  const bool is_overdue = job.reached(record.phase_began + rejoin_timeout);
  const bool restarted = recovery.rung >= Rung::dump;
  const bool is_up = job.all_members([&](const InstanceStatus& status) {
    return status.phase >= InstancePhase::running &&
           (status.resumption || !recovery.uses_library || (restarted && (is_overdue || status.succeeded)));
  });
  if (is_up || has_resumed_despite_silence(job)) {
    count_lost_steps(job);
    job.end_stage(restarted ? "start" : "restore");
    announce_start(job);
    job.close_incident(IncidentOutcome::recovered);
    return job.enter(Phase::training);
  }
  if (respond(job, find_troubles(job)) || restarted || replace_overdue(job)) return;
  if (job.awaits_a_member()) return;
  const bool one_has_finished = std::ranges::any_of(job.members(), [&](const InstanceRecord* member) {
    const InstanceStatus* status = job.fresh_status(*member);
    return status != nullptr && !status->resumption &&
           std::ranges::find(status->ranks, RankPhase::detached, &RankStatus::phase) != status->ranks.end();
  });
  if (one_has_finished || job.any_has_succeeded())
    return escalate(job, "a rank had already finished training");
  if (is_overdue) escalate(job, "the ranks did not rejoin within " + format_duration(rejoin_timeout));
}

void continue_training(Job& job, SlowRanks& slow) {
  if (finish_if_succeeded(job)) return;
  count_lost_steps(job);
  for (InstanceRecord& instance : job.record.instances) {
    // A pinned job may have started while npu-smi was failing.
    if (job.is_pinned() && instance.chips.empty()) instance.chips = pinned_chips(job.node_of(instance));
  }
  const std::vector<Trouble> troubles = find_troubles(job);
  if (respond(job, troubles)) return;

  if (job.all_members(&InstanceStatus::awaits_generation)) {
    job.record.recovery = {};
    start_generation(job);
    return;
  }
  warn_of_missing_handlers(job);
  watch_stragglers(job, slow);
  tend_spares(job, troubles);
}

void continue_stopping(Job& job) {
  JobRecord& record = job.record;
  Recovery& recovery = record.recovery;
  reconsider_blame(job);
  if (!members_have_stopped(job)) return;
  const bool may_yet_be_hardware =
      !record.verdict && !recovery.out_of_retries.empty() && !settle_charges(job);
  if (may_yet_be_hardware && !job.reached(record.phase_began + job.policy.grace_period + probe_timeout))
    return;

  review_stops(job);
  job.end_stage("stop");
  recovery.step_reached = std::max(recovery.step_reached, job.step());
  for (const InstanceRecord* member : job.members()) {
    if (job.last_status(*member).phase == InstancePhase::stuck) {
      job.warn("Unkillable",
               fmt::format("a process on {} will not die; its chips are withheld", member->node));
    }
  }
  if (std::ssize(job.members()) == std::ssize(record.pods) && finish_if_succeeded(job)) return;
  if (!record.verdict && !recovery.out_of_retries.empty())
    record.verdict = {JobState::failed, recovery.out_of_retries};
  if (!record.verdict) count_reschedule(job);
  if (record.verdict) return finish(job, *record.verdict);
  recovery.rung = std::max(recovery.rung, Rung::dump);
  // The next start runs the command from the top, and the library only comes with its last `npuward run`.
  recovery.uses_library &= std::ranges::all_of(
      job.members(), [&](const InstanceRecord* member) { return job.last_status(*member).run <= 1; });
  job.enter(Phase::placing);
}

// The clock may have been set, either way, while no controller ran.
void distrust_stored_times(Job& job) {
  JobRecord& record = job.record;
  if (job.any_member(
          [&](const InstanceRecord& member) { return job.node_of(member).contact == Contact::awaited; }))
    record.waiting_since.reset();
  for (Time* past : {&record.phase_began, &record.generation_began, &record.recovery.stage_began})
    *past = std::min(*past, job.now);
  for (std::optional<Time>* past : {&record.waiting_since, &record.first_success})
    *past = std::min(*past, std::optional(job.now));
  for (Time* due : {&record.budgets.not_before, &record.budgets.no_spares_before})
    *due = std::min(*due, job.now + longest_delay);
  for (InstanceRecord& instance : record.instances) {
    for (ToleratedFault& fault : instance.tolerated)
      fault.until = std::min(fault.until, job.now + longest_delay);
  }
}

void continue_phase(Job& job, SlowRanks& slow) {
  switch (job.record.phase) {
    case Phase::placing:
      return continue_placing(job);
    case Phase::starting:
      return continue_starting(job);
    case Phase::training:
      return continue_training(job, slow);
    case Phase::regrouping:
      return continue_regrouping(job);
    case Phase::dumping:
      return continue_dumping(job);
    case Phase::pausing:
      if (!respond(job, find_troubles(job))) continue_pausing(job);
      return;
    case Phase::stopping:
      return continue_stopping(job);
    case Phase::ended:
      return release_finished(job);
  }
}

}  // namespace

void advance(Job& job, SlowRanks& slow) {
  JobRecord& record = job.record;
  for (InstanceRecord* member : job.members()) {
    record.commit = std::max(record.commit, job.last_status(*member).commit);
    member->presumed_lost &= job.node_of(*member).contact != Contact::heard;
  }
  distrust_stored_times(job);
  enforce_deadline(job);
  drop_failed_pods(job);
  const bool was_awaiting_probe = record.budgets.probe_awaited;
  // Every cycle of phases waits for a node somewhere, so this ends; the bound only guards against our own
  // bugs.
  for (int phases = 0; phases < 16; ++phases) {
    const Phase before = record.phase;
    continue_phase(job, slow);
    if (record.phase == before) break;
  }
  if (was_awaiting_probe) settle_charges(job);
  drop_unwanted_pods(job);
  answer_for_fences(job);
}

}  // namespace npuward::controller
