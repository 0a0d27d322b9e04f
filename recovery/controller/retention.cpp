// How long the controller remembers jobs that have ended.

#include "recovery/controller/controller_core.h"

namespace npuward::controller {
namespace {

// So that whoever waits for a job learns how it ended.
constexpr Duration least_age = 10s;
constexpr Duration sweep_interval = 5s;
// Each is a write to the store, which decisions would have to wait behind.
constexpr int most_in_one_sweep = 100;

}  // namespace

void Core::forget_old_jobs() {
  const auto is_due = [this](Time ended) {
    return now_ - ended >= least_age &&
           (std::ssize(ended_jobs_) > history_.jobs || now_ - ended > history_.age);
  };
  if (now_ < next_sweep_ || ended_jobs_.empty() || !is_due(ended_jobs_.begin()->first)) return;
  next_sweep_ = now_ + sweep_interval;
  // Without its record, what is left of a job on a node would never be told to end.
  std::set<std::string> reported;
  for (const auto& [name, node] : fleet_.nodes()) {
    if (node.contact == Contact::awaited) return;
    for (const InstanceStatus& status : node.report.instances) reported.insert(status.job);
  }
  int forgotten = 0;
  for (auto oldest = ended_jobs_.begin();
       oldest != ended_jobs_.end() && is_due(oldest->first) && forgotten < most_in_one_sweep;) {
    const std::string uuid = oldest->second;
    const std::string key = "job/" + uuid;
    if (reported.contains(uuid) || unsaved_.contains(key) || journals_.at(key).in_flight) {
      ++oldest;
      continue;
    }
    const JobSpec& spec = jobs_.at(uuid).record.spec;
    const auto newest = newest_by_name_.find({spec.project, spec.name});
    if (newest != newest_by_name_.end() && newest->second == uuid) newest_by_name_.erase(newest);
    jobs_.erase(uuid);
    journals_.erase(key);
    wakes_.erase(uuid);
    due_jobs_.erase(uuid);
    actions_.emplace_back(ForgetJob{key, uuid});
    oldest = ended_jobs_.erase(oldest);
    ++forgotten;
  }
}

}  // namespace npuward::controller
