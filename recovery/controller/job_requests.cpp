// The controller's answers about jobs.

#include <fmt/core.h>

#include <algorithm>

#include "recovery/controller/controller_core.h"
#include "recovery/controller/ending.h"

#include "recovery/controller/unknown_jobs.h"
#include "recovery/controller/views.h"

namespace npuward::controller {
namespace {

// Of one user. Each waiting job is looked at again whenever a node changes.
constexpr int most_live_jobs = 1000;

// What the job runs, and what it printed. The store leaves out older evidence when there are no roles.
void withhold_contents(JobDetail& job) {
  job.roles.clear();
  job.batch.inputs.clear();
  job.batch.outputs.clear();
  job.batch.identity.clear();
  for (Incident& incident : job.incidents) incident.evidence.clear();
}

}  // namespace

Result<> Core::require_control(const Principal& principal, const JobRecord& job) const {
  const bool is_owner = principal.access == Access::user && principal.name == job.owner;
  if (is_owner || fleet_.projects.is_member(principal, job.spec.project)) return {};
  return fail(fmt::format("job {} belongs to {}", job.spec.name, job.owner));
}

Result<> Core::require(const Principal& principal, Access needed) {
  if (principal.access >= needed) return {};
  return fail(fmt::format("this needs the {} role, and {} is a {}", name_of(needed), principal.name,
                          name_of(principal.access)));
}

Result<Core::JobEntry*> Core::find_job(const JobName& name) {
  const auto found = newest_by_name_.find(name);
  if (found == newest_by_name_.end() || !jobs_.at(found->second).stored) {
    return fail(fmt::format("there is no job {} in project {}", name.name, name.project));
  }
  return &jobs_.at(found->second);
}

Result<Core::JobEntry*> Core::find_own_live_job(const Asked& asked, const JobName& name) {
  auto entry = find_job(name);
  if (!entry) return entry;
  const JobRecord& job = (*entry)->record;
  if (const auto allowed = require_control(asked.principal, job); !allowed) return fail(allowed.error());
  if (job.ended && job.instances.empty()) return fail(fmt::format("job {} has already ended", name.name));
  return entry;
}

Core::JobEntry& Core::admit(JobRecord job) {
  const std::string uuid = job.uuid;
  newest_by_name_[{job.spec.project, job.spec.name}] = uuid;
  live_jobs_.insert(uuid);
  return jobs_[uuid] = {.record = std::move(job)};
}

Core::Served Core::serve(const Asked& asked, const SubmitJob& request) {
  if (in_kubernetes_) return fail("Kubernetes places the jobs of this cluster: use `kubectl apply`");
  const JobSpec& spec = request.spec;
  if (const auto valid = require(asked.principal, Access::user).and_then([&] { return check_job(spec); });
      !valid)
    return fail(valid.error());
  // Pinned chips bypass placement, which only a controller with a single job can afford.
  if (spec.ranks.has_value() != serves_one_run_ || (serves_one_run_ && !jobs_.empty()))
    return fail("this controller does not take such a job");
  if (!fleet_.projects.is_open_to(asked.principal, spec.project)) {
    return fail(fmt::format("{} is not a member of project {}", asked.principal.name, spec.project));
  }
  const auto is_own = [&](const std::string& uuid) {
    return jobs_.at(uuid).record.owner == asked.principal.name;
  };
  if (asked.principal.access == Access::user && std::ranges::count_if(live_jobs_, is_own) >= most_live_jobs)
    return fail(fmt::format("{} has {} jobs that have not ended, which is the limit", asked.principal.name,
                            most_live_jobs));

  if (find_unknown_job({spec.project, spec.name}))
    return fail(fmt::format(
        "job {} is still on some nodes, though there is no record of it; cancel it, or use another name",
        spec.name));

  JobRecord job{.uuid = asked.fresh_uuid,
                .spec = spec,
                .owner = asked.principal.name,
                .run_as = asked.principal.run_as,
                .submitted = now_,
                .phase_began = now_};
  std::string& newest = newest_by_name_[{spec.project, spec.name}];
  if (!newest.empty()) {
    const JobRecord& earlier = jobs_.at(newest).record;
    if (!earlier.ended)
      return fail(
          fmt::format("job {} already exists and has not ended; cancel it, or use another name", spec.name));
    job.slowest_save = earlier.slowest_save;
  }

  Done done{.message = fmt::format("job {} submitted", spec.name)};
  if (auto warning = grace_warning(spec.policy.grace_period, job.slowest_save); !warning.empty())
    done.warnings.push_back(std::move(warning));

  JobEntry& entry = admit(std::move(job));
  look_at(entry, [&](Job& submitted) { submitted.note("Submitted", "by " + asked.principal.name); });
  journal_of(entry.record).held.emplace_back(Answer{asked.ticket, std::move(done)});
  return std::nullopt;
}

std::vector<JobDetail> Core::unknown_jobs() const {
  return find_unknown_jobs(fleet_, [this](const std::string& uuid) { return jobs_.contains(uuid); });
}

// A live job that is on record comes first.
std::optional<JobDetail> Core::find_unknown_job(const JobName& name, const std::string& uuid) const {
  const auto recorded = newest_by_name_.find(name);
  if (uuid.empty() ? recorded != newest_by_name_.end() && live_jobs_.contains(recorded->second)
                   : jobs_.contains(uuid))
    return std::nullopt;
  for (JobDetail& job : unknown_jobs()) {
    const JobSummary& summary = job.summary;
    if (uuid.empty() ? name == JobName{summary.project, summary.name} : uuid == summary.uuid)
      return std::move(job);
  }
  return std::nullopt;
}

// It gets a record that lists no instance, and so its nodes are told to end what they have of it.
Core::Served Core::end_unknown_job(const Asked& asked, const CancelJob& request, const JobSummary& job) {
  if (const auto allowed = require(asked.principal, Access::cluster_operator); !allowed)
    return fail(fmt::format("the owner of job {} is not known, so {}", job.name, allowed.error()));
  admit({.uuid = job.uuid,
         .spec = {.name = job.name, .project = job.project, .roles = {{.replicas = 0}}},
         .submitted = now_,
         .unconfirmed = true});
  return serve(asked, request);
}

Core::Served Core::serve(const Asked& asked, const CancelJob& request) {
  const auto needs_force = fail(fmt::format(
      "job {} is Unknown, so it cannot be given a grace period: add --force to kill it", request.job.name));
  if (const auto unknown = find_unknown_job(request.job))
    return request.force ? end_unknown_job(asked, request, unknown->summary) : needs_force;
  const auto newest = newest_by_name_.find(request.job);
  const bool is_unconfirmed = newest != newest_by_name_.end() && jobs_.at(newest->second).record.unconfirmed;
  const auto entry = is_unconfirmed ? &jobs_.at(newest->second) : find_own_live_job(asked, request.job);
  if (!entry) return fail(entry.error());
  if (const auto allowed = require_control(asked.principal, (*entry)->record); !allowed)
    return fail(allowed.error());
  if (is_unconfirmed && !request.force) return needs_force;
  look_at(**entry, [&](Job& job) {
    if (!std::exchange(job.record.unconfirmed, false))
      return cancel(job, asked.principal.name, request.force);
    finish(job, {JobState::cancelled, "cancelled by " + asked.principal.name});
  });
  const char* progress = (*entry)->record.ended ? "cancelled" : "is being cancelled";
  journal_of((*entry)->record)
      .held.emplace_back(Answer{asked.ticket, Done{fmt::format("job {} {}", request.job.name, progress)}});
  return std::nullopt;
}

Core::Served Core::serve(const Asked& asked, const SetProcessRecovery& request) {
  const auto entry = find_own_live_job(asked, request.job);
  if (!entry) return fail(entry.error());
  const std::string message = fmt::format("process-recover-enable is {}", name_of(request.value));
  look_at(**entry, [&](Job& job) {
    job.record.spec.policy.process_recovery = request.value;
    job.note("Changed", fmt::format("{}, set by {}", message, asked.principal.name));
  });
  journal_of((*entry)->record).held.emplace_back(Answer{asked.ticket, Done{message}});
  return std::nullopt;
}

Core::Served Core::serve(const Asked& asked, const GetJob& request) {
  if (auto unknown = find_unknown_job(request.job, request.uuid)) return std::move(*unknown);
  const auto by_uuid = jobs_.find(request.uuid);
  if (!request.uuid.empty() && by_uuid == jobs_.end())
    return fail("there is no job with the UUID " + request.uuid);
  const auto entry = request.uuid.empty() ? find_job(request.job) : &by_uuid->second;
  if (!entry) return fail(entry.error());
  auto& stored = (*entry)->stored;
  if (!stored) return fail("the job is not stored yet");
  Chronicle unused;
  JobDetail job = detail(Job(now_, *stored, fleet_, unused));
  show_if_unconfirmed(*stored, job.summary);
  if (!require_control(asked.principal, *stored)) withhold_contents(job);
  actions_.emplace_back(Answer{asked.ticket, std::move(job), request.history});
  return std::nullopt;
}

Core::Served Core::serve(const Asked& /*asked*/, const ListJobs& request) {
  JobList list;
  Chronicle unused;
  for (const auto& [name, uuid] : newest_by_name_) {
    auto& stored = jobs_.at(uuid).stored;
    if (stored && (request.project.empty() || request.project == name.project))
      show_if_unconfirmed(*stored, list.jobs.emplace_back(summarize(Job(now_, *stored, fleet_, unused))));
  }
  for (JobDetail& job : unknown_jobs()) {
    if (request.project.empty() || request.project == job.summary.project)
      list.jobs.push_back(std::move(job.summary));
  }
  std::ranges::stable_sort(list.jobs, {}, &JobSummary::submitted);
  return list;
}

Core::Served Core::serve(const Asked& asked, const GetRecording& request) {
  const auto entry = find_job(request.job);
  if (!entry) return fail(entry.error());
  const JobRecord& job = (*entry)->record;
  if (const auto allowed = require_control(asked.principal, job); !allowed) return fail(allowed.error());
  const int latest = job.incident ? job.incident->number : 0;
  ReadRecording read{asked.ticket, job.uuid, request.incident.value_or(latest)};
  if (read.incident < 1 || read.incident > latest)
    return fail(fmt::format("job {} has had {} incident(s)", job.spec.name, latest));
  if (const auto& recorder = (*entry)->recorder; recorder && read.incident == latest)
    read.under_way = std::make_shared<Recording>(recorder->recording());
  actions_.emplace_back(std::move(read));
  return std::nullopt;
}

Core::Served Core::serve(const Asked& asked, const ListAudit& request) {
  if (const auto allowed = require(asked.principal, Access::cluster_operator); !allowed)
    return fail(allowed.error());
  actions_.emplace_back(ReadAudit{asked.ticket, request});
  return std::nullopt;
}

Core::Served Core::serve(const Asked& asked, const ReadLog& request) {
  const auto entry = find_job(request.job);
  if (!entry) return fail(entry.error());
  const JobRecord& job = (*entry)->record;
  if (const auto allowed = require_control(asked.principal, job); !allowed) return fail(allowed.error());
  if (job.runs_in_pods)
    return fail(fmt::format("its logs are with Kubernetes: kubectl logs -n {} -l job-name={} --prefix",
                            job.spec.project, job.spec.name));
  for (const auto* pods : {&job.pods, &job.former_pods}) {
    const auto pod = std::ranges::find(*pods, request.instance, &PodView::instance);
    if (pod == pods->end()) continue;
    if (fleet_.enlist(now_, pod->node).contact != Contact::heard)
      return fail(fmt::format("the log is on {}, which is silent", pod->node));
    actions_.emplace_back(Send{pod->node, NodeQuery{asked.ticket, request}});
    return std::nullopt;
  }
  return fail(fmt::format("job {} has no instance {}", job.spec.name, request.instance));
}

}  // namespace npuward::controller
