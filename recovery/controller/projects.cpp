#include "recovery/controller/projects.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace npuward::controller {
namespace {

// A backup shares its replica's part of the quota, or a job that fills its quota could never leave a sick
// node.
int npus_held(const JobRecord& job, const std::vector<int>& more_replicas, Duty their_duty) {
  std::set<int> replicas;
  int npus = 0;
  const auto add = [&](int replica, Duty duty) {
    if (duty == Duty::standby || replicas.insert(replica).second) npus += role_of(job.spec, replica).npus;
  };
  for (const InstanceRecord& instance : job.instances) add(instance.replica, instance.duty);
  for (const int replica : more_replicas) add(replica, their_duty);
  return npus;
}

}  // namespace

const ProjectRecord& Projects::find(const std::string& name) const {
  static const ProjectRecord open;
  const auto found = records_.find(name);
  return found == records_.end() ? open : found->second;
}

ProjectRecord& Projects::edit(const std::string& name) {
  return records_.try_emplace(name, ProjectRecord{.name = name}).first->second;
}

bool Projects::is_member(const Principal& principal, const std::string& project) const {
  return principal.access == Access::cluster_operator ||
         (principal.access == Access::user &&
          std::ranges::binary_search(find(project).members, principal.name));
}

bool Projects::is_open_to(const Principal& principal, const std::string& project) const {
  return is_member(principal, project) || (principal.access == Access::user && find(project).members.empty());
}

void Projects::account(const JobRecord& job) {
  auto& by_job = npus_by_job_[job.spec.project];
  by_job[job.uuid] = npus_held(job, {}, Duty::member);
  if (job.instances.empty()) by_job.erase(job.uuid);
}

int Projects::allocated(const std::string& project) const {
  int total = 0;
  if (!npus_by_job_.contains(project)) return total;
  for (const auto& [job, npus] : npus_by_job_.at(project)) total += npus;
  return total;
}

Result<> Projects::check_quota(const JobRecord& job, const std::vector<int>& replicas, Duty duty) const {
  const std::string& project = job.spec.project;
  const auto quota = find(project).quota;
  if (!quota) return {};
  const int more = npus_held(job, replicas, duty) - npus_held(job, {}, duty);
  if (more == 0 || allocated(project) + more <= *quota) return {};
  return fail(fmt::format("quota: it needs {} more NPU(s), and project {} uses {} of its {}", more, project,
                          allocated(project), *quota));
}

Result<Environment> Projects::secrets_for(const JobSpec& spec) const {
  std::vector<Variable> variables;
  for (const Role& role : spec.roles) {
    variables.insert(variables.end(), role.variables.begin(), role.variables.end());
    for (const Preparation& step : role.preparation)
      variables.insert(variables.end(), step.variables.begin(), step.variables.end());
  }
  const auto& secrets = find(spec.project).secrets;
  const Environment none;
  Environment values;
  for (const Variable& variable : variables) {
    if (!variable.secret) continue;
    const SecretKey& wanted = *variable.secret;
    bool is_found = false;
    for (const auto& [key, value] : secrets.contains(wanted.name) ? secrets.at(wanted.name) : none) {
      if (!wanted.key.empty() && key != wanted.key) continue;
      values[secret_id({wanted.name, key})] = value;
      is_found = true;
    }
    if (!is_found && !wanted.optional) {
      return fail(fmt::format("secret {} of project {}{}; see `npuward secret set`", wanted.name,
                              spec.project, wanted.key.empty() ? "" : " to have the key " + wanted.key));
    }
  }
  return values;
}

}  // namespace npuward::controller
