#pragma once

// What keeps the controller from acting on health: the breaker, and observe mode. Neither stops a job that
// has crashed from recovering.

#include "recovery/controller/troubles.h"

namespace npuward::controller {

// Whether the instance's faults are not to be acted on.
bool faults_are_held(const Job& job, const InstanceRecord& instance);

// Asks the breaker about the troubles that would evict, and takes out, with a record, those that are held.
void restrain(Job& job, std::vector<Trouble>& troubles);

}  // namespace npuward::controller
