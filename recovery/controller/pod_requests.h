#pragma once

// In Kubernetes, a job asks for pods, and learns their nodes and chips once the scheduler has chosen.

#include "recovery/controller/job.h"

namespace npuward::controller {

// As Job::acquire. It asks for the pods that are not yet asked for, and succeeds once all of them run.
Result<std::vector<InstanceRecord>> take_pods(Job& job, const std::vector<int>& replicas, Duty duty);

// The scheduler has not refused a pod that the job is waiting for.
bool pods_are_coming(const JobRecord& job);

// Before each decision.
void drop_failed_pods(Job& job);
// After it.
void drop_unwanted_pods(Job& job);

}  // namespace npuward::controller
