#pragma once

// MindCluster's public faults: what other systems report about nodes and chips.

#include <optional>
#include <string>
#include <vector>

#include "config/yaml_file.h"
#include "health/outside_fault.h"

namespace npuward {

// The fault that a code stands for. `level` overrides its own, and is needed for a code that we do not know.
Result<Fault> outside_fault(std::string_view code, std::optional<FaultLevel> level);

struct PublicFault {
  OutsideFault outside;             // Without its chips.
  std::vector<PhysicalId> devices;  // None: the whole node.
};

// One message, or a ConfigMap that holds one. `unlisted_level` is for the codes that have no level of their
// own.
std::vector<PublicFault> read_public_faults(const Field& document, std::optional<FaultLevel> unlisted_level);

// Finds the fault's devices among its node's chips.
Result<OutsideFault> locate(const PublicFault& fault, const std::vector<ChipHealth>& chips);

}  // namespace npuward
