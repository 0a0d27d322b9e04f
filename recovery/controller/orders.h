#pragma once

#include "recovery/controller/records.h"

namespace npuward::controller {

// The instance's order, with the variables that MindCluster gives a container.
InstanceOrder order_for(const JobRecord& job, const InstanceRecord& instance);

std::vector<std::string> secret_values(const JobRecord& job);

}  // namespace npuward::controller
