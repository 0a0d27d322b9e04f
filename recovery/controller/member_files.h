#pragma once

#include "recovery/controller/records.h"

namespace npuward::controller {

// The files that describe a generation's members, as `instance` would have them if it were one: the rank
// table and the hostfile, where the job gets them. Each is named by the variable that will hold its path.
std::vector<MemberFile> member_files(const JobRecord& job, const InstanceRecord& instance);

// The logical SuperPoD of the member in that seat.
int logical_super_pod(const JobSpec& spec, const Seat& seat);

// In the order of their replicas, with commas between.
std::string addresses_of_role(const JobRecord& job, const InstanceRecord& instance, std::string_view role);

}  // namespace npuward::controller
