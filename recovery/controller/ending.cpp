#include "recovery/controller/ending.h"

#include <algorithm>

#include "recovery/controller/membership.h"

namespace npuward::controller {
namespace {

// Replicas mostly end together, and whoever waits for the job wants all their work done.
constexpr Duration wait_after_leader = 10s;
constexpr Duration restart_delay = 1s;

void conclude(Job& job, Verdict verdict) {
  JobRecord& record = job.record;
  if (const auto step = job.step()) record.step = step;
  job.close_incident(verdict.state == JobState::failed ? IncidentOutcome::failed
                                                       : IncidentOutcome::cancelled);
  const std::string state(name_of(verdict.state));
  if (verdict.state == JobState::failed) {
    job.warn(state, verdict.reason);
  } else {
    job.note(state, verdict.reason.empty() ? "training finished" : verdict.reason);
  }
  record.verdict = std::move(verdict);
  record.ended = job.now;
  job.enter(Phase::ended);
}

void start_again(Job& job) {
  job.note("Restarting", "it has succeeded, and restartPolicy is Always");
  for (InstanceRecord* member : job.members()) member->must_restart = true;
  job.record.budgets.not_before = job.now + restart_delay;
  job.record.recovery = {};
  job.enter(Phase::placing);
}

void stop_with(Job& job, Verdict verdict, StopStyle style) {
  job.release_if([](const InstanceRecord& instance) { return instance.duty != Duty::member; });
  if (job.record.phase == Phase::placing) return finish(job, std::move(verdict));
  job.record.verdict = std::move(verdict);
  stop_members(job, style);
}

// Null until every replica of a role that completes the job has succeeded.
const Role* completed_role(const Job& job) {
  const JobSpec& spec = job.record.spec;
  for (const Role& role : spec.roles) {
    if (!role.completes_job) continue;
    const auto has_succeeded = [&](const InstanceRecord* member) {
      return &role_of(spec, member->replica) == &role && job.has_succeeded(*member);
    };
    if (std::ranges::count_if(job.members(), has_succeeded) == role.replicas) return &role;
  }
  return nullptr;
}

bool others_are_well(const Job& job) {
  return job.all_members([](const InstanceStatus& status) {
    return status.succeeded || (status.phase == InstancePhase::running &&
                                std::ranges::none_of(status.failures, [&](const Failure& failure) {
                                  return failure.generation == status.generation;
                                }));
  });
}

bool stop_if_a_role_completed(Job& job) {
  const Role* role = completed_role(job);
  if (role == nullptr) return false;
  JobRecord& record = job.record;
  record.first_success = record.first_success.value_or(job.now);
  if (others_are_well(job) && !job.reached(*record.first_success + wait_after_leader)) return false;
  stop_with(job, {JobState::succeeded, "the task " + role->name + " has completed"}, StopStyle::graceful);
  return true;
}

}  // namespace

void finish(Job& job, Verdict verdict) {
  conclude(job, std::move(verdict));
  job.release_if([](const InstanceRecord&) { return true; });
}

bool finish_if_succeeded(Job& job) {
  JobRecord& record = job.record;
  const auto members = job.members();
  if (members.empty()) return false;
  if (std::ranges::all_of(members,
                          [&](const InstanceRecord* member) { return job.has_succeeded(*member); })) {
    if (!job.runs_for_ever()) {
      finish(job, {JobState::succeeded});
    } else if (!record.verdict) {
      start_again(job);
    }
    return record.phase == Phase::ended || record.phase == Phase::placing;
  }
  if (record.phase == Phase::training && stop_if_a_role_completed(job)) return true;
  if (record.phase != Phase::training || !job.one_success_suffices()) return false;
  record.first_success = record.first_success.value_or(job.now);
  const Duration patience = job.has_succeeded(*members.front())
                                ? wait_after_leader
                                : std::max(wait_after_leader, job.policy.grace_period);
  if (!job.reached(*record.first_success + patience) || !others_are_well(job)) return false;
  conclude(job, {JobState::succeeded, "a replica succeeded, and the others are left to finish"});
  return true;
}

void enforce_deadline(Job& job) {
  const JobRecord& record = job.record;
  const auto& deadline = record.spec.batch.deadline;
  if (record.verdict || !deadline || !record.started || !job.reached(*record.started + *deadline)) return;
  stop_with(job, {JobState::failed, "it outlasted its deadline of " + format_duration(*deadline)},
            StopStyle::graceful);
}

void release_finished(Job& job) {
  job.release_if([&](const InstanceRecord& instance) {
    const InstanceStatus& status = job.last_status(instance);
    return instance.duty != Duty::member || status.phase >= InstancePhase::stopped ||
           job.is_fenced(instance) || std::ranges::any_of(status.failures, [&](const Failure& failure) {
             return failure.generation == job.record.generation.number;
           });
  });
}

void cancel(Job& job, const std::string& by, bool force) {
  if (job.record.phase != Phase::ended)
    return stop_with(job, {JobState::cancelled, "cancelled by " + by},
                     force ? StopStyle::forced : StopStyle::graceful);
  job.note("Stopping", "the replicas that were left to finish, as " + by + " asked");
  for (InstanceRecord* member : job.members()) Job::direct(*member, force ? Goal::kill : Goal::stop);
}

}  // namespace npuward::controller
