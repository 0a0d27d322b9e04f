#pragma once

// Which chips a pod has.

#include "health/ids.h"
#include "recovery/kube/objects.h"

namespace npuward::kube {

int npus_of(const Container& container);
int npus_of(const Pod& pod);

// From the annotation of Ascend's device plugin, else from the scheduler's. Empty if neither has written one.
std::vector<PhysicalId> annotated_chips(const Pod& pod);

}  // namespace npuward::kube
