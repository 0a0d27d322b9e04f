#include "config/job_spec.h"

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

}  // namespace npuward
