#include "recovery/controller/unknown_jobs.h"

#include <algorithm>

namespace npuward::controller {
namespace {

// Standbys may have been made since the backup, and no id is to be used twice.
constexpr int instance_numbers_skipped = 1000;
constexpr Duration roll_call_interval = 250ms;

void add_instance(JobDetail& job, const Node& node, const InstanceStatus& status) {
  JobSummary& summary = job.summary;
  if (summary.uuid.empty()) {
    const auto slash = status.job_name.find('/');
    const bool is_named = slash != std::string::npos;
    summary = {.name = is_named ? status.job_name.substr(slash + 1) : status.job,
               .project = is_named ? status.job_name.substr(0, slash) : "default",
               .uuid = status.job,
               .state = JobState::unknown,
               .reason =
                   "the controller has no record of it, and it has no process left; `cancel --force` frees "
                   "its chips",
               .submitted = node.last_heard};
  }
  if (status.phase != InstancePhase::stopped && status.phase != InstancePhase::idle)
    summary.reason = "the controller has no record of it, so it is left alone and its chips are withheld";
  summary.generation = std::max(summary.generation, status.generation);
  summary.step = std::max(summary.step, status.pace.step);
  summary.npus += static_cast<int>(status.chips.size());
  PodView& pod = job.pods.emplace_back(PodView{.index = summary.replicas++,
                                               .node = node.record.name,
                                               .instance = status.instance,
                                               .address = node.report.address});
  for (const AssignedChip& chip : status.chips) pod.chips.push_back(chip.logic_id);
  for (const RankStatus& rank : status.ranks) pod.ranks.push_back({rank.rank, rank.pid});
}

bool has_stayed_as_recorded(Job& job) {
  const auto members = job.members();
  const auto is_as_recorded = [&](const InstanceRecord* member) {
    const InstanceStatus* status = job.fresh_status(*member);
    return status != nullptr && status->revision == member->revision;
  };
  if (job.record.phase == Phase::placing || members.empty() || !std::ranges::all_of(members, is_as_recorded))
    return false;
  // Members that were cut off never got the later orders, and only their replacements can tell.
  if (job.fleet.awaits_any()) return job.reached(job.now + roll_call_interval);
  return std::ranges::none_of(job.fleet.nodes(), [&](const auto& named) {
    return std::ranges::any_of(named.second.report.instances, [&](const InstanceStatus& status) {
      return status.job == job.record.uuid && status.generation > job.record.generation.number;
    });
  });
}

}  // namespace

std::vector<JobDetail> find_unknown_jobs(const Fleet& fleet,
                                         const std::function<bool(const std::string&)>& is_known) {
  std::map<std::string, JobDetail> by_uuid;
  for (const auto& [name, node] : fleet.nodes()) {
    for (const InstanceStatus& status : node.report.instances) {
      if (status.phase != InstancePhase::gone && !status.job.empty() && !is_known(status.job))
        add_instance(by_uuid[status.job], node, status);
    }
  }
  std::vector<JobDetail> jobs;
  jobs.reserve(by_uuid.size());
  for (auto& [uuid, job] : by_uuid) jobs.push_back(std::move(job));
  return jobs;
}

void mark_unconfirmed(JobRecord& job) { job.unconfirmed = !job.ended || !job.instances.empty(); }

void try_to_confirm(Job& job) {
  if (!job.record.ended && !has_stayed_as_recorded(job)) return;
  job.record.unconfirmed = false;
  job.record.instances_made += instance_numbers_skipped;
  // Their chips may have gone to another job since.
  job.release_if([&](const InstanceRecord& instance) { return job.fresh_status(instance) == nullptr; });
  job.note("Confirmed", "nothing has happened to it since the backup that was restored");
}

void show_if_unconfirmed(const JobRecord& job, JobSummary& summary) {
  if (!job.unconfirmed || job.ended) return;
  summary.state = JobState::unknown;
  summary.reason = "its record is from a backup, and its nodes have not confirmed it, so it is left alone";
}

}  // namespace npuward::controller
