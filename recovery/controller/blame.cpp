#include "recovery/controller/blame.h"

#include <fmt/core.h>

#include <algorithm>

namespace npuward::controller {
namespace {

// A generation that reports no steps has made progress if it lasts this long.
constexpr Duration progress_without_steps = 5s;
constexpr int free_setbacks = 3;
constexpr Duration first_backoff = 250ms;
constexpr Duration longest_backoff = 30s;
constexpr int most_hang_patience = 64;

bool joins_incident(const Job& job, const Trouble& culprit) {
  const Phase phase = job.record.phase;
  if (job.open_incident() == nullptr)
    return is_hardware(culprit.kind) && culprit.source && job.record.budgets.probe_awaited;
  // Only a backup was warming up.
  if (phase == Phase::training) return false;
  if (phase != Phase::starting || is_hardware(culprit.kind)) return true;
  // A script that fails again after its restart spends the budget again.
  return job.record.recovery.rung != Rung::exit && !culprit.by_exception;
}

void count_setback(Job& job) {
  Budgets& budgets = job.record.budgets;
  const auto step = job.step();
  const bool progressed =
      step ? step > job.record.step : job.now - job.record.generation_began >= progress_without_steps;
  budgets.setbacks = progressed ? 0 : budgets.setbacks + 1;
  if (budgets.setbacks < free_setbacks) return;
  budgets.not_before =
      job.now +
      std::min(longest_backoff, first_backoff * (1 << std::min(budgets.setbacks - free_setbacks, 10)));
}

void charge(Job& job, Incident& incident, const Trouble& culprit) {
  const RestartPolicy restart = restart_policy_of(job, culprit);
  if (restart == RestartPolicy::exit_code && culprit.exit_code < 128) {
    job.record.recovery.out_of_retries = fmt::format("{}; under restartPolicy ExitCode, status {} is final",
                                                     incident.cause, culprit.exit_code);
    return;
  }
  if (restart != RestartPolicy::never) {
    count_reschedule(job);
    return;
  }
  Budgets& budgets = job.record.budgets;
  if (budgets.retries_used >= job.policy.fault_retry_times) {
    job.record.recovery.out_of_retries = fmt::format("{}; {} of {} retries used", incident.cause,
                                                     budgets.retries_used, job.policy.fault_retry_times);
    return;
  }
  ++budgets.retries_used;
  ++budgets.unverified_retries;
  incident.charged = true;
}

void note_hang(Job& job) {
  JobRecord& record = job.record;
  const int step = job.step().value_or(0);
  if (std::exchange(record.hung_at_step, step) == step)
    record.hang_patience = std::min(2 * record.hang_patience, most_hang_patience);
}

}  // namespace

RestartPolicy restart_policy_of(const Job& job, const Trouble& trouble) {
  const InstanceRecord* instance = job.find_instance(trouble.instance);
  return role_of(job.record.spec, instance == nullptr ? 0 : instance->replica).restart_policy;
}

Incident incident_for(const Trouble& trouble, std::string rule) {
  return {.cause = trouble.cause,
          .evidence = trouble.evidence,
          .node = trouble.node,
          .rank = trouble.ranks.size() == 1 ? std::optional(trouble.ranks.front()) : std::nullopt,
          .drill = trouble.is_drill,
          .rule = std::move(rule),
          .actor = trouble.actor.empty() ? "controller" : trouble.actor};
}

void assign_blame(Job& job, const Trouble& culprit) {
  JobRecord& record = job.record;
  const bool joins = joins_incident(job, culprit);
  if (!joins) {
    job.close_incident(record.phase == Phase::training ? IncidentOutcome::cancelled
                                                       : IncidentOutcome::recovered);
    count_setback(job);
    std::string rule = "recover-strategy:";
    for (const Rung rung : job.policy.recover_strategy) rule += fmt::format(" {}", name_of(rung));
    job.begin_incident(incident_for(culprit, rule));
  } else if (record.incident &&
             std::exchange(record.incident->outcome, IncidentOutcome::open) != IncidentOutcome::open) {
    record.recovery = {.stage_began = job.now};
  }
  Incident& incident = *job.open_incident();
  if (culprit.kind == TroubleKind::hang) note_hang(job);

  // A device error that keeps coming back with no chip fault to show for it is the job's own.
  const bool is_unproven = culprit.kind == TroubleKind::device_error && !culprit.source;
  if (is_hardware(culprit.kind) && !is_unproven) return blame_hardware(job, culprit);
  if (joins) job.warn("Detected", culprit.cause);
  record.budgets.probe_awaited = true;
  const bool is_free = record.recovery.hardware || incident.charged ||
                       (is_unproven && record.budgets.setbacks < free_setbacks);
  if (!is_free && culprit.kind != TroubleKind::fatal) charge(job, incident, culprit);
}

void blame_hardware(Job& job, const Trouble& trouble) {
  JobRecord& record = job.record;
  Incident* incident = job.open_incident();
  if (incident == nullptr || std::exchange(record.recovery.hardware, true)) return;
  const int refund = std::max(std::exchange(record.budgets.unverified_retries, 0), incident->charged ? 1 : 0);
  record.budgets.retries_used -= refund;
  record.recovery.out_of_retries.clear();
  incident->charged = false;
  if (incident->cause == trouble.cause) return;
  job.warn("Detected",
           trouble.cause + (refund > 0 ? "; the hardware is to blame, so no retry is spent" : ""));
  incident->evidence = fmt::format("First seen as: {}\n{}", incident->cause, incident->evidence);
  incident->cause = trouble.cause;
  incident->node = trouble.node;
  incident->drill = trouble.is_drill;
}

bool settle_charges(Job& job) {
  Budgets& budgets = job.record.budgets;
  if (!budgets.probe_awaited) return true;
  const bool outstanding = std::ranges::any_of(job.members(), [&](const InstanceRecord* member) {
    const Node& node = job.node_of(*member);
    return node.contact == Contact::awaited || (node.contact == Contact::heard && node.report.probe_owed);
  });
  if (outstanding) return false;
  budgets.probe_awaited = false;
  budgets.unverified_retries = 0;
  return true;
}

bool count_reschedule(Job& job) {
  JobRecord& record = job.record;
  const Incident* incident = job.open_incident();
  if (incident == nullptr || incident->drill || record.recovery.rescheduled) return true;
  const int limit = job.policy.backoff_limit;
  if (limit > 0 && record.budgets.reschedules >= limit) {
    record.verdict = {JobState::failed, fmt::format("{}; backoffLimit {} reached", incident->cause, limit)};
    return false;
  }
  record.recovery.rescheduled = true;
  ++record.budgets.reschedules;
  return true;
}

}  // namespace npuward::controller
