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

// One message. A fault without `deviceIds` concerns the whole node.
std::vector<OutsideFault> read_public_faults(const Field& message, std::optional<FaultLevel> level);

}  // namespace npuward
