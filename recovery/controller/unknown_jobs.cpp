#include "recovery/controller/unknown_jobs.h"

#include <algorithm>

namespace npuward::controller {
namespace {

// Standbys may have been made since the backup, and no id is to be used twice.
constexpr int instance_numbers_skipped = 1000;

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
  const auto members = job.members();
  // Any later decision about a job that was under way would have been an order to a member.
  const bool is_as_recorded = job.record.phase != Phase::placing && !members.empty() &&
                              std::ranges::all_of(members, [&](const InstanceRecord* member) {
                                const InstanceStatus* status = job.fresh_status(*member);
                                return status != nullptr && status->revision == member->revision;
                              });
  if (!is_as_recorded && !job.record.ended) return;
  job.record.unconfirmed = false;
  job.record.instances_made += instance_numbers_skipped;
  job.note("Confirmed", "nothing has happened to it since the backup that was restored");
}

void show_if_unconfirmed(const JobRecord& job, JobSummary& summary) {
  if (!job.unconfirmed || job.ended) return;
  summary.state = JobState::unknown;
  summary.reason = "its record is from a backup, and its nodes have not confirmed it, so it is left alone";
}

}  // namespace npuward::controller
