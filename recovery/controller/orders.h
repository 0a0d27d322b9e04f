#pragma once

#include "recovery/controller/records.h"

namespace npuward::controller {

// The instance's order, with the variables that MindCluster gives a container.
InstanceOrder order_for(const JobRecord& job, const InstanceRecord& instance);

// Whether its orders will fit in a message. The job has its secrets.
Result<> check_programs(const JobRecord& job);

}  // namespace npuward::controller
