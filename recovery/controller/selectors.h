#pragma once

// Whether a node is one that a role asks for.

#include "recovery/controller/fleet.h"

namespace npuward::controller {

bool matches_selector(const Node& node, const std::string& key, const std::string& value);
bool matches_affinity(const Node& node, const std::vector<NodeTerm>& affinity);
// Chips of a model that we do not know pass for any.
bool has_chip_model(const Node& node, std::string_view model);

}  // namespace npuward::controller
