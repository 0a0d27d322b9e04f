// Jobs that come from the Kubernetes API, and run in pods.

#include "recovery/controller/controller_core.h"
#include "recovery/controller/ending.h"

namespace npuward::controller {

void Core::on(JobApplied& applied) {
  if (jobs_.contains(applied.uuid)) return;
  JobEntry& entry = admit({.uuid = applied.uuid,
                           .spec = std::move(applied.spec),
                           .submitted = now_,
                           .phase_began = now_,
                           .runs_in_pods = true});
  look_at(entry, [](Job& job) { job.note("Submitted", "as an AscendJob"); });
}

void Core::on(JobDeleted& deleted) {
  const auto entry = jobs_.find(deleted.uuid);
  if (entry == jobs_.end() || entry->second.record.verdict) return;
  look_at(entry->second, [](Job& job) { cancel(job, "deleting the AscendJob", false); });
}

void Core::on(PodsChanged& changed) {
  const auto entry = jobs_.find(changed.job);
  if (entry == jobs_.end()) return;
  look_at(entry->second, [&](Job& job) {
    for (PodRequest& request : job.record.pod_requests) {
      if (const auto place = changed.places.find(request.instance); place != changed.places.end())
        request.place = place->second;
    }
  });
}

}  // namespace npuward::controller
