#include "recovery/kube/owned_status.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <nlohmann/json.hpp>

namespace npuward::kube {
namespace {

using controller::JobRecord;
using controller::Phase;
using Json = nlohmann::json;

constexpr const char* refusal_reason = "InvalidJob";

std::string timestamp(Time time) {
  return fmt::format("{:%FT%TZ}", fmt::gmtime(static_cast<std::time_t>(time.time_since_epoch() / 1s)));
}

Json condition(std::string_view type, std::string_view reason, const std::string& message, Time since) {
  return {{"type", type},
          {"status", "True"},
          {"reason", reason},
          {"message", message},
          {"lastTransitionTime", timestamp(since)}};
}

// The last of the conditions, which is the one that `kubectl get` shows.
Json present_condition(const JobRecord& record) {
  if (record.ended && record.verdict) {
    const JobState state = record.verdict->state;
    return condition(state == JobState::succeeded ? "Succeeded" : "Failed", name_of(state),
                     record.verdict->reason, *record.ended);
  }
  const auto& incident = record.incident;
  const std::string waits = record.waits_for.empty() ? "" : "waiting for " + record.waits_for;
  // A backup warms up while training goes on.
  if (incident && incident->outcome == IncidentOutcome::open && record.phase != Phase::training) {
    return condition(
        "Restarting", "Recovering",
        fmt::format("{}: {}{}{}", incident->strategy, incident->cause, waits.empty() ? "" : "; ", waits),
        incident->opened);
  }
  if (!record.started) return condition("Pending", "Pending", waits, record.submitted);
  return condition("Running", "Running", fmt::format("generation {}", record.generation.number),
                   record.generation_began);
}

Json replica_statuses(const JobRecord& record) {
  std::map<std::string, int> counts;
  for (const PodView& pod : record.pods) ++counts[pod.role];
  const bool has_succeeded = record.ended && record.verdict && record.verdict->state == JobState::succeeded;
  Json statuses = Json::object();
  for (const Role& role : record.spec.roles) {
    const int count = counts[role.name];
    statuses[role.name] = {{"active", record.ended ? 0 : count},
                           {"succeeded", has_succeeded ? count : 0},
                           {"failed", record.ended && !has_succeeded ? count : 0}};
  }
  return statuses;
}

// With the uid, it cannot land on a later job of the same name.
Call patch_status(const Metadata& job, const Json& status) {
  const Json patch{{"metadata", {{"uid", job.uid}}}, {"status", status}};
  return {
      Verb::merge_patch,
      fmt::format("/apis/mindxdl.gitee.com/v1/namespaces/{}/ascendjobs/{}/status", job.namespace_, job.name),
      patch.dump(-1, ' ', false, Json::error_handler_t::replace)};
}

}  // namespace

Call write_status(const Metadata& job, const JobRecord& record) {
  Json status{{"conditions",
               {condition("Created", "Created", "npuward runs this job", record.submitted),
                present_condition(record)}},
              {"replicaStatuses", replica_statuses(record)},
              {"incidents", record.incident ? record.incident->number : 0}};
  if (record.started) status["startTime"] = timestamp(*record.started);
  if (record.ended) status["completionTime"] = timestamp(*record.ended);
  return patch_status(job, status);
}

Call write_refusal(const Metadata& job, const std::string& why) {
  const Json refused{{"type", "Failed"}, {"status", "True"}, {"reason", refusal_reason}, {"message", why}};
  return patch_status(job, {{"conditions", Json::array({refused})}, {"replicaStatuses", Json::object()}});
}

bool is_new_job(std::string_view json) {
  const Json conditions = Json::parse(json).value(Json::json_pointer("/status/conditions"), Json::array());
  return std::ranges::all_of(conditions,
                             [](const Json& each) { return each.value("reason", "") == refusal_reason; });
}

}  // namespace npuward::kube
