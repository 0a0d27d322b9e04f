#pragma once

// The objects that an AscendJob of ours needs in the API, given its record.

#include "config/kube_settings.h"
#include "recovery/controller/records.h"
#include "recovery/kube/call.h"
#include "recovery/kube/objects.h"

namespace npuward::kube {

inline constexpr const char* job_uid_label = "npuward.io/job-uid";

// What the controller does itself. The kubelet does the rest: variables, init containers and the directory.
Result<JobSpec> read_owned_job(std::string_view json, const Metadata& metadata);

// `job` is the AscendJob's JSON. Throws a std::exception if it no longer has the role.
Call create_pod(std::string_view job, const controller::JobRecord& record,
                const controller::PodRequest& request, const OwnedJobSettings& settings);
// Absent unless Volcano schedules it.
std::optional<Call> create_pod_group(std::string_view job, const controller::JobRecord& record,
                                     const OwnedJobSettings& settings);

controller::PodPlace place_of(const Pod& pod);

// Those that serve no instance, bar the last ones of a job that has ended, which hold its logs.
std::vector<Call> delete_spent_pods(const controller::JobRecord& record, const std::vector<const Pod*>& pods);

}  // namespace npuward::kube
