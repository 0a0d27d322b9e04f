#include "recovery/controller/pod_requests.h"

#include <fmt/core.h>

#include <algorithm>

#include "recovery/controller/ending.h"
#include "recovery/controller/troubles.h"

namespace npuward::controller {
namespace {

constexpr int failed_pod_limit = 5;
constexpr Duration failed_pod_delay = 5s;

Result<std::vector<AssignedChip>> chips_of(const Job& job, const PodRequest& request) {
  const PodPlace& place = request.place;
  if (place.phase != PodPhase::running)
    return fail(fmt::format("the pod of replica {}{}{}", request.replica, place.detail.empty() ? "" : ": ",
                            place.detail));
  const Node* node = job.fleet.find(place.node);
  if (node == nullptr || node->contact != Contact::heard) return fail("the agent of " + place.node);
  if (std::ssize(place.chips) != role_of(job.record.spec, request.replica).npus)
    return fail(fmt::format("the annotation that names the chips of replica {}", request.replica));
  std::vector<AssignedChip> chips;
  for (const PhysicalId id : place.chips) {
    const auto chip = std::ranges::find(node->health.chips, id, &ChipHealth::physical_id);
    if (chip == node->health.chips.end())
      return fail(fmt::format("{} to report its chip Ascend910-{}", place.node, static_cast<int>(id)));
    chips.push_back({chip->address(), chip->logic_id, id});
  }
  return chips;
}

}  // namespace

Result<std::vector<InstanceRecord>> take_pods(Job& job, const std::vector<int>& replicas, Duty duty) {
  JobRecord& record = job.record;
  std::map<int, std::size_t> by_replica;
  for (std::size_t position = 0; position < record.pod_requests.size(); ++position)
    by_replica[record.pod_requests[position].replica] = position;
  std::vector<InstanceRecord> instances;
  Result<> all_run;
  for (const int replica : replicas) {
    job.replicas_asked_for.insert(replica);
    if (by_replica.try_emplace(replica, record.pod_requests.size()).second)
      record.pod_requests.push_back({job.new_instance_id(), replica});
    PodRequest& request = record.pod_requests[by_replica.at(replica)];
    auto chips = chips_of(job, request);
    if (!chips) {
      if (all_run) all_run = fail(chips.error());
      continue;
    }
    instances.push_back({.id = request.instance,
                         .node = request.place.node,
                         .chips = std::move(*chips),
                         .replica = replica,
                         .duty = duty,
                         .site = {.address = request.place.address},
                         .pod_uid = request.place.uid});
    if (is_fit(job, instances.back())) continue;
    // The scheduler was quicker than the node's taint.
    all_run =
        fail(fmt::format("another pod for replica {}, since {} is not fit", replica, request.place.node));
    request = {job.new_instance_id(), replica};
  }
  if (!all_run) return fail(all_run.error());
  const std::set<int> taken(replicas.begin(), replicas.end());
  std::erase_if(record.pod_requests,
                [&](const PodRequest& request) { return taken.contains(request.replica); });
  return instances;
}

bool pods_are_coming(const JobRecord& job) {
  return !job.pod_requests.empty() && std::ranges::none_of(job.pod_requests, [](const PodRequest& request) {
    return request.place.phase == PodPhase::unschedulable;
  });
}

void drop_failed_pods(Job& job) {
  JobRecord& record = job.record;
  std::string why;
  std::erase_if(record.pod_requests, [&](const PodRequest& request) {
    if (request.place.phase != PodPhase::failed) return false;
    why = fmt::format("the pod of replica {} on {}: {}", request.replica, request.place.node,
                      request.place.detail);
    return true;
  });
  if (why.empty()) return;
  Budgets& budgets = record.budgets;
  if (record.phase == Phase::placing && ++budgets.failed_launches >= failed_pod_limit)
    return finish(job, {JobState::failed, why});
  job.warn("LaunchFailed", why);
  if (record.phase == Phase::placing) budgets.not_before = job.now + failed_pod_delay;
  budgets.no_spares_before = job.now + failed_pod_delay;
}

void drop_unwanted_pods(Job& job) {
  // Between two generations, a pod that was asked for as a backup will be wanted as a member.
  if (job.record.phase != Phase::ended && !job.has_tended_spares) return;
  std::erase_if(job.record.pod_requests, [&](const PodRequest& request) {
    return job.record.phase == Phase::ended || !job.replicas_asked_for.contains(request.replica);
  });
}

}  // namespace npuward::controller
