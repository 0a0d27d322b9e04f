#include "config/job_spec.h"

#include <set>

#include "config/text.h"

namespace npuward {

int replica_count(const JobSpec& spec) {
  int count = 0;
  for (const Role& role : spec.roles) count += role.replicas;
  return count;
}

int npu_count(const JobSpec& spec) {
  int count = 0;
  for (const Role& role : spec.roles) count += role.replicas * role.npus;
  return count;
}

const Role& role_of(const JobSpec& spec, int replica_index) {
  for (const Role& role : spec.roles) {
    if (replica_index < role.replicas) return role;
    replica_index -= role.replicas;
  }
  return spec.roles.back();
}

Result<std::vector<Rung>> parse_recover_strategy(std::string_view text) {
  std::set<Rung> rungs{Rung::exit};
  while (!text.empty()) {
    const std::string_view typed = text.substr(0, text.find(','));
    text.remove_prefix(std::min(typed.size() + 1, text.size()));
    if (without_outer_spaces(typed).empty()) continue;
    const auto rung = parse_name<Rung>(typed);
    if (!rung) return fail(rung.error());
    rungs.insert(*rung);
  }
  return std::vector(rungs.begin(), rungs.end());
}

}  // namespace npuward
