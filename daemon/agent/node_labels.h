#pragma once

#include "config/settings.h"
#include "recovery/api.h"

namespace npuward {

// What a node says of itself: its architecture, and its chips' addresses for rank tables.
Labels read_node_labels(const AgentSettings& settings);

}  // namespace npuward
