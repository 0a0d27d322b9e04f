#include "recovery/controller/silence.h"

#include <algorithm>

#include "recovery/controller/blame.h"

namespace npuward::controller {
namespace {

// Its agent may only be restarting, and without its word the job has to run again.
constexpr Duration last_word_timeout = 5min;
// A peer's error can overtake the report of the crash behind it.
constexpr Duration crash_report_delay = 100ms;

// It has been ordered into a generation, as no spare or newcomer has.
bool is_seated(const InstanceRecord& member) { return member.directive.generation.number > 0; }

bool is_anyone_heard(const Job& job) {
  return job.any_member(
      [&](const InstanceRecord& member) { return is_seated(member) && !job.is_silent(member); });
}

bool only_silent_remain(const Job& job) {
  return !job.any_member(
      [&](const InstanceRecord& member) { return !job.is_silent(member) && !job.has_succeeded(member); });
}

bool has_missed_two_beats(const Node& node) {
  return node.contact == Contact::heard && node.silence.missed_beats == 2;
}

// Members that still answer have failed, and nothing but silence explains it.
bool only_peers_have_failed(const Job& job, const std::vector<Trouble>& troubles) {
  bool any_failed = false;
  for (const Trouble& trouble : troubles) {
    if (is_only_silence(job, trouble)) continue;
    // Without the library, a failed collective may show only as a crash, and no state is lost by a mistake.
    const bool is_crash = trouble.kind == TroubleKind::crash || trouble.kind == TroubleKind::replica_failed;
    if (trouble.kind != TroubleKind::peer_error &&
        (!is_crash || job.obeys_orders() || job.record.recovery.uses_library))
      return false;
    any_failed |= !has_missed_two_beats(job.fleet.enlist(job.now, trouble.node));
  }
  return any_failed;
}

Consent consent_for(const Job& job, const InstanceRecord& instance) {
  const JobRecord& record = job.record;
  if (!job.is_silent(instance)) return Consent::refused;
  if (instance.duty != Duty::member || instance.directive.goal == Goal::idle ||
      job.last_status(instance).phase >= InstancePhase::stopped)
    return Consent::indifferent;
  // These would not go on elsewhere, so they have nothing to gain.
  if (record.verdict || job.policy.fault_scheduling == FaultScheduling::off) return Consent::refused;
  if (record.phase == Phase::stopping && record.waiting_since) return Consent::peers_stopped;
  return is_anyone_heard(job) ? Consent::refused : Consent::no_witness;
}

}  // namespace

bool is_only_silence(const Job& job, const Trouble& trouble) {
  if (trouble.kind != TroubleKind::node_lost) return false;
  const InstanceRecord& member = *job.find_instance(trouble.instance);
  return job.is_silent(member) && !job.is_fenced(member);
}

bool is_held_up_by_silence(Job& job) {
  JobRecord& record = job.record;
  if (!is_anyone_heard(job)) return false;
  if (only_silent_remain(job)) {
    for (const InstanceRecord* member : job.members()) {
      if (!job.has_succeeded(*member)) record.waits_for = member->node + " to tell how its replica ended";
    }
    record.waiting_since = record.waiting_since.value_or(job.now);
    return job.reached(*record.waiting_since + std::max(last_word_timeout, job.policy.grace_period));
  }
  // Ranks that are between two groups make no progress, and will wait for the silent one without complaint.
  if (record.phase == Phase::starting) return record.recovery.uses_library;
  return record.phase == Phase::pausing && job.any_member([&](const InstanceRecord& member) {
    const auto& ranks = job.last_status(member).ranks;
    return !job.is_silent(member) &&
           std::ranges::find(ranks, RankPhase::waiting, &RankStatus::phase) != ranks.end();
  });
}

bool has_resumed_despite_silence(const Job& job) {
  return is_anyone_heard(job) && !job.any_member([&](const InstanceRecord& member) {
    if (job.is_silent(member)) return job.is_awaited(member) || job.is_fenced(member);
    const InstanceStatus* status = job.fresh_status(member);
    return status == nullptr || status->attempt != member.directive.attempt || !status->resumption;
  });
}

void weigh_peers_evidence(Job& job, std::vector<Trouble>& troubles) {
  if (!only_peers_have_failed(job, troubles)) return;
  for (const InstanceRecord* member : job.members()) {
    if (job.has_succeeded(*member) || !has_missed_two_beats(job.node_of(*member))) continue;
    job.fleet.declare_silent(job.node_of(*member), "its heartbeats have stopped, and its peers have failed");
    troubles = urgent(find_troubles(job));
  }
  // Without those members, another trouble may have come to light.
  if (!only_peers_have_failed(job, troubles)) return;
  const bool one_hung_up = job.any_member([&](const InstanceRecord& member) {
    return job.is_awaited(member) && !job.node_of(member).silence.went_dark;
  });
  if (job.obeys_orders() && one_hung_up) {
    job.record.waiting_since = job.record.waiting_since.value_or(job.now);
    if (!job.reached(*job.record.waiting_since + crash_report_delay)) return;
  }
  for (InstanceRecord* member : job.members()) member->presumed_lost = job.is_silent(*member);
}

bool old_group_may_go_on(const Job& job) {
  const auto has_left = [&](const InstanceRecord& member) {
    const InstanceStatus& status = job.last_status(member);
    const Goal goal = member.directive.goal;
    const bool has_paused =
        goal == Goal::pause && std::ranges::all_of(status.ranks, [](const RankStatus& rank) {
          return rank.phase == RankPhase::waiting;
        });
    const bool has_failed = std::ranges::any_of(status.failures, [&](const Failure& failure) {
      return failure.generation == job.record.generation.number;
    });
    return is_seated(member) &&
           (job.is_fenced(member) || has_failed || status.phase > InstancePhase::running ||
            (status.revision == member.revision && (goal == Goal::leave || has_paused)));
  };
  return job.any_member(is_seated) && job.any_member(std::not_fn(is_seated)) && !job.any_member(has_left);
}

bool members_have_stopped(Job& job) {
  JobRecord& record = job.record;
  const InstanceRecord* silent = nullptr;
  const InstanceRecord* fenced = nullptr;
  bool any_stopped = false;
  for (const InstanceRecord* member : job.members()) {
    if (member->directive.goal == Goal::idle) continue;
    if (job.is_fenced(*member) && job.node_of(*member).contact != Contact::heard) {
      fenced = member;
    } else if (job.is_silent(*member)) {
      if (job.last_status(*member).phase >= InstancePhase::stopped) continue;
      if (job.is_awaited(*member)) return false;
      silent = member;
    } else {
      const InstanceStatus* status = job.fresh_status(*member);
      if (status == nullptr || status->phase == InstancePhase::running ||
          status->phase == InstancePhase::stopping)
        return false;
      any_stopped |= is_seated(*member);
    }
  }
  if (record.verdict) return true;
  if (silent != nullptr && !any_stopped && fenced == nullptr) {
    job.wait_for(silent->node + " to answer or be fenced, since its ranks may still be running");
    return false;
  }
  if (silent != nullptr && !record.recovery.uses_library) {
    record.waiting_since = record.waiting_since.value_or(job.now);
    if (!job.reached(*record.waiting_since + job.policy.grace_period)) {
      job.wait_for("one grace period, so that any save on " + silent->node + " has ended");
      return false;
    }
  }
  if (const InstanceRecord* lost = silent != nullptr ? silent : fenced)
    blame_hardware(job, loss_of(job, *lost));
  return true;
}

void answer_for_fences(Job& job) {
  for (const InstanceRecord& instance : job.record.instances) {
    Node& node = job.node_of(instance);
    if (const auto claim = node.claims.find(instance.id); claim != node.claims.end())
      claim->second.consent = consent_for(job, instance);
    if (node.silence.fence_news.empty() || instance.duty != Duty::member) continue;
    const std::string news = instance.node + ": " + node.silence.fence_news;
    if (job.first_time(news)) job.warn("Fencing", news);
  }
}

}  // namespace npuward::controller
