#include "recovery/controller/restraint.h"

#include <fmt/core.h>

#include <algorithm>

#include "recovery/controller/blame.h"
#include "recovery/controller/placement.h"
#include "recovery/controller/response.h"

namespace npuward::controller {
namespace {

bool would_evict(const JobPolicy& policy, const Trouble& trouble) {
  if (!trouble.source || policy.fault_scheduling == FaultScheduling::off) return false;
  return trouble.kind != TroubleKind::sub_healthy || avoids_sub_health(policy);
}

void record_observation(Job& job, const Trouble& trouble) {
  if (job.open_incident() != nullptr || !job.first_time("observed " + trouble.cause)) return;
  const bool is_sub_health = trouble.kind == TroubleKind::sub_healthy;
  Incident incident = incident_for(trouble, is_sub_health ? "subHealthyStrategy" : "recover-strategy");
  incident.strategy =
      is_sub_health ? name_of(job.policy.sub_healthy_strategy) : name_of(rung_for(job, trouble));
  const std::string message = fmt::format("{} would apply, but observe mode is on", incident.strategy);
  job.begin_incident(std::move(incident));
  job.close_incident(IncidentOutcome::observed);
  job.warn("Observed", message);
}

}  // namespace

bool faults_are_held(const Job& job, const InstanceRecord& instance) {
  if (!job.fleet.is_observed(job.node_of(instance)) && !job.fleet.breaker.holds(instance.node)) return false;
  // A crash on the very node bears the fault out, though not so surely as to wait for another node.
  const bool has_crashed =
      std::ranges::any_of(job.last_status(instance).failures, [&](const Failure& failure) {
        return failure.kind != FailureKind::collective && failure.generation == job.record.generation.number;
      });
  return !has_crashed || job.is_pinned() || !place(job.fleet, job.record, {instance.replica});
}

void restrain(Job& job, std::vector<Trouble>& troubles) {
  const auto is_observed = [&](const std::string& node) {
    return job.fleet.is_observed(job.fleet.enlist(job.now, node));
  };
  std::set<std::string> evicted;
  for (const Trouble& trouble : troubles) {
    if (would_evict(job.policy, trouble) && !trouble.is_drill && !is_observed(trouble.node))
      evicted.insert(trouble.node);
  }
  job.fleet.breaker.request(job.now, evicted, job.fleet.nodes().size());

  std::erase_if(troubles, [&](const Trouble& trouble) {
    const InstanceRecord* instance = job.find_instance(trouble.instance);
    const std::string& node = (instance == nullptr ? job.record.instances.front() : *instance).node;
    const bool is_held = trouble.kind == TroubleKind::hang
                             ? is_observed(node)
                             : would_evict(job.policy, trouble) && faults_are_held(job, *instance);
    if (is_held && is_observed(node)) {
      record_observation(job, trouble);
    } else if (is_held && job.first_time("held " + trouble.cause)) {
      job.warn("HeldByBreaker",
               fmt::format("{}; left alone, since {}", trouble.cause, job.fleet.breaker.record.reason));
    }
    return is_held;
  });
}

}  // namespace npuward::controller
