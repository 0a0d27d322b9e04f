// The variables that Volcano's plugins give each pod.

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "config/job_readers.h"

namespace npuward {
namespace {

void add_host_lists(JobDraft& draft, const Field& plugin, std::vector<Variable>& variables) {
  const bool lists_hosts = replica_count(draft.spec) <= most_replicas_with_host_lists;
  if (!lists_hosts) {
    draft.warnings.add(plugin, fmt::format("the VC_*_HOSTS variables are not set for more than {} replicas",
                                           most_replicas_with_host_lists));
  }
  for (const Role& role : draft.spec.roles) {
    std::string stem = "VC_";
    for (const unsigned char letter : role.name)
      stem += letter == '-' ? '_' : static_cast<char>(std::toupper(letter));
    variables.push_back({.name = stem + "_NUM", .value = std::to_string(role.replicas)});
    if (lists_hosts)
      variables.push_back({.name = stem + "_HOSTS", .value = role.name, .field = PodField::hosts});
  }
}

}  // namespace

void read_volcano_plugins(JobDraft& draft, const Field& plugins) {
  std::vector<Variable> variables;
  std::optional<Field> service;
  for (const Field& plugin : plugins.entries()) {
    const std::string& name = plugin.key();
    if (name == "svc" || name == "pytorch") service = plugin;
    if (name == "env") {
      for (const char* index : {"VC_TASK_INDEX", "VK_TASK_INDEX"})
        variables.push_back({.name = index, .field = PodField::index});
    } else if (name == "pytorch") {
      // It counts pods, where MindCluster counts chips.
      variables.push_back({.name = "WORLD_SIZE", .value = std::to_string(replica_count(draft.spec))});
    } else if (name != "svc") {
      draft.warnings.no_effect("plugin " + name);
    }
    plugin.dismiss();
  }
  if (service) add_host_lists(draft, *service, variables);
  for (Role& role : draft.spec.roles)
    role.variables.insert(role.variables.begin(), variables.begin(), variables.end());
}

}  // namespace npuward
