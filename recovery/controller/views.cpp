#include "recovery/controller/views.h"

#include <algorithm>

#include "recovery/controller/membership.h"
#include "recovery/controller/placement.h"

namespace npuward::controller {
namespace {

JobState state_of(const JobRecord& record) {
  if (record.phase == Phase::ended && record.verdict) return record.verdict->state;
  const bool is_first_start = record.phase == Phase::placing || record.phase == Phase::starting;
  if (is_first_start && record.generation.number <= 1 && !record.incident) return JobState::pending;
  const bool only_ending =
      record.phase == Phase::stopping && record.verdict && record.verdict->state != JobState::failed;
  return record.phase == Phase::training || only_ending ? JobState::running : JobState::recovering;
}

void add_ranks(const Job& job, PodView& pod) {
  const Node* node = job.fleet.find(pod.node);
  const InstanceStatus* status = node == nullptr ? nullptr : node->status_of(pod.instance);
  if (status == nullptr || status->phase > InstancePhase::stopping || !pod.ranks.empty()) return;
  pod.warm = status->standbys_ready && !status->preludes.empty();
  for (const RankStatus& rank : status->ranks) {
    if (rank.phase != RankPhase::exited) pod.ranks.push_back({rank.rank, rank.pid});
  }
}

}  // namespace

JobSummary summarize(const Job& job) {
  const JobRecord& record = job.record;
  const auto live_step = job.step();
  return {.name = record.spec.name,
          .project = record.spec.project,
          .uuid = record.uuid,
          .owner = record.owner,
          .state = state_of(record),
          .reason = record.verdict             ? record.verdict->reason
                    : record.waits_for.empty() ? ""
                                               : "waiting for " + record.waits_for,
          .generation = record.generation.number,
          .replicas = replica_count(record.spec),
          .npus = npu_count(record.spec),
          .recoveries = record.incident ? record.incident->number : 0,
          .retries_used = record.budgets.retries_used,
          .step = live_step ? live_step : record.step,
          .submitted = record.submitted,
          .ended = record.ended,
          .kind = record.spec.kind,
          .started = record.started};
}

JobDetail detail(const Job& job) {
  const JobRecord& record = job.record;
  JobDetail detail{.summary = summarize(job),
                   .policy = job.policy,
                   .pods = record.pods,
                   .former_pods = record.former_pods};
  detail.framework = record.spec.framework;
  detail.roles = record.spec.roles;
  detail.topology = record.spec.topology;
  detail.batch = record.spec.batch;
  if (record.generation.number > 0)
    detail.rendezvous = record.generation.address + ':' + std::to_string(record.generation.command_port);
  for (const InstanceRecord& instance : record.instances) {
    if (instance.duty != Duty::member) detail.standbys.push_back(view_of(record.spec, instance));
  }
  for (PodView& pod : detail.pods) add_ranks(job, pod);
  for (PodView& pod : detail.standbys) add_ranks(job, pod);
  if (record.incident) detail.incidents.push_back(*record.incident);
  return detail;
}

NodeView view_of(const Node& node) {
  Labels labels = node.record.labels;
  labels.insert(node.report.labels.begin(), node.report.labels.end());
  const auto& chips = node.health.chips;
  const auto usable = std::ranges::count_if(chips, is_usable);
  return {.name = node.record.name,
          .state = node.health.state,
          .reason = node.health.reason,
          .capacity = static_cast<int>(chips.size()),
          .allocatable = !takes_jobs(node) ? 0 : static_cast<int>(usable),
          .allocated = static_cast<int>(node.taken_chips().size()),
          .chips = chips,
          .faults = node.health.faults,
          .hold = node.record.hold,
          .address = node.report.address,
          .labels = labels,
          .last_heard = node.report.stamp.life != 0 ? std::optional(node.last_heard) : std::nullopt,
          .fence = node.record.fence};
}

}  // namespace npuward::controller
