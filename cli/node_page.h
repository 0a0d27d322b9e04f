#pragma once

#include "cli/report.h"

namespace npuward {

// "cordoned by ann (fan)", or empty.
std::string describe_hold(const NodeView& node);
// A table of the chips, and one of their faults.
void add_chips(Page& page, const std::vector<ChipHealth>& chips, int indent = 0);
void add_node_description(Page& page, const NodeDescription& report);

}  // namespace npuward
