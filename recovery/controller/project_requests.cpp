// The controller's answers about projects and their secrets.

#include <fmt/core.h>

#include <algorithm>

#include "config/secret_text.h"
#include "recovery/controller/controller_core.h"

namespace npuward::controller {
namespace {

constexpr std::size_t most_members = 10000;
constexpr std::size_t most_secret_bytes = std::size_t{1} << 20U;
constexpr std::size_t most_secret_keys = 1000;
// An operator can set up more.
constexpr std::size_t most_projects = 500;
// Linux refuses a longer variable.
constexpr std::size_t longest_secret_value = std::size_t{127} * 1024;

Result<> check_secrets(const std::map<std::string, Environment>& secrets) {
  std::size_t bytes = 0;
  std::size_t keys = 0;
  for (const auto& [name, values] : secrets) {
    keys += values.size();
    for (const auto& [key, value] : values) {
      bytes += name.size() + key.size() + value.size();
      if (value.size() > longest_secret_value || !fits_in_variable(value)) {
        return fail(fmt::format("the value of {} must be UTF-8 text of at most 127 KiB, with no NUL", key));
      }
    }
  }
  if (bytes > most_secret_bytes || keys > most_secret_keys)
    return fail(fmt::format("a project's secrets are limited to 1 MiB and {} keys in all", most_secret_keys));
  return {};
}

}  // namespace

Core::Served Core::serve(const Asked& /*asked*/, const ListProjects& /*request*/) {
  const Projects& projects = fleet_.projects;
  std::set<std::string> names{"default"};
  for (const auto& [job, uuid] : newest_by_name_) names.insert(job.project);
  for (const auto& [name, record] : projects.records()) {
    if (record.is_set_up) names.insert(name);
  }
  ProjectList list;
  for (const std::string& name : names) {
    const ProjectRecord& record = projects.find(name);
    ProjectView& view =
        list.projects.emplace_back(ProjectView{name, record.quota, projects.allocated(name), record.members});
    for (const auto& [secret, values] : record.secrets) {
      SecretView& shown = view.secrets.emplace_back(SecretView{secret});
      for (const auto& [key, value] : values) shown.keys.push_back(key);
    }
  }
  return list;
}

Core::Served Core::serve(const Asked& asked, const EditProject& request) {
  const auto allowed =
      require(asked.principal, Access::cluster_operator).and_then([&] { return check_name(request.name); });
  if (!allowed) return fail(allowed.error());
  ProjectRecord edited = fleet_.projects.find(request.name);
  if (request.remove) {
    if (!edited.is_set_up) return fail(fmt::format("project {} has not been set up", request.name));
    for (const std::string& uuid : live_jobs_) {
      const JobSpec& spec = jobs_.at(uuid).record.spec;
      if (spec.project == request.name)
        return fail(fmt::format("project {} still has the job {}", request.name, spec.name));
    }
    edited = {};
  } else {
    std::set<std::string> members(edited.members.begin(), edited.members.end());
    members.insert(request.add_members.begin(), request.add_members.end());
    for (const std::string& member : request.remove_members) members.erase(member);
    if (members.size() > most_members)
      return fail(fmt::format("a project has at most {} members", most_members));
    edited.members.assign(members.begin(), members.end());
    if (request.quota) edited.quota = *request.quota < 0 ? std::nullopt : request.quota;
    edited.is_set_up = true;
  }
  edited.name = request.name;
  Done done{fmt::format("project {} {}", request.name, request.remove ? "deleted" : "saved")};
  if (edited.quota && fleet_.projects.allocated(request.name) > *edited.quota) {
    done.warnings.emplace_back("its jobs already use more than that; they run on, and no new one starts");
  }
  journal_of(fleet_.projects.edit(request.name) = std::move(edited))
      .held.emplace_back(Answer{asked.ticket, std::move(done)});
  reconsider_waiting_jobs();
  return std::nullopt;
}

Core::Served Core::serve(const Asked& asked, const SetSecret& request) {
  const auto named = check_name(request.project).and_then([&] { return check_name(request.name); });
  if (!named) return fail(named.error());
  if (!fleet_.projects.is_open_to(asked.principal, request.project)) {
    return fail(
        fmt::format("{} may not change the secrets of project {}", asked.principal.name, request.project));
  }
  const auto& projects = fleet_.projects.records();
  if (!projects.contains(request.project) && projects.size() >= most_projects &&
      asked.principal.access != Access::cluster_operator)
    return fail(fmt::format("there are {} projects, so only an operator can set up {}", projects.size(),
                            request.project));
  auto secrets = fleet_.projects.find(request.project).secrets;
  if (secrets.erase(request.name) == 0 && request.values.empty())
    return fail(fmt::format("project {} has no secret {}", request.project, request.name));
  if (!request.values.empty()) secrets[request.name] = request.values;
  if (const auto fits = check_secrets(secrets); !fits) return fail(fits.error());

  ProjectRecord& project = fleet_.projects.edit(request.project);
  project.secrets = std::move(secrets);
  project.is_set_up = true;
  journal_of(project).held.emplace_back(
      Answer{asked.ticket,
             Done{fmt::format("secret {} {}", request.name, request.values.empty() ? "deleted" : "saved")}});
  reconsider_waiting_jobs();
  return std::nullopt;
}

}  // namespace npuward::controller
