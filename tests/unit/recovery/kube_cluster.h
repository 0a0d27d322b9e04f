#pragma once

#include <gmock/gmock.h>

#include "recovery/controller/fleet.h"
#include "recovery/kube/objects.h"

namespace npuward::kube {

// Nodes n1 to n6, each with four chips whose physical ids start at 4.
class WithFleet : public testing::Test {
 protected:
  WithFleet() {
    for (int number = 1; number <= 6; ++number) report("n" + std::to_string(number));
  }

  // With a level, logic chip 0 has that fault.
  controller::Node& report(const std::string& name, std::optional<FaultLevel> level = {}) {
    std::vector<ChipHealth> chips;
    for (int id = 0; id < 4; ++id)
      chips.push_back(
          {.card = CardId{id}, .logic_id = LogicId{id}, .physical_id = PhysicalId{id + 4}, .health = "OK"});
    if (level) chips[0].faults.push_back({.code = "80E20207", .level = *level});
    controller::Node& node = fleet.enlist(now, name);
    fleet.accept(now, node, {.stamp = {1, ++reports}, .health = judge_node(chips)});
    return node;
  }

  Time now = Time(1000000s);
  controller::Fleet fleet{10s, {}, false};
  int reports = 0;
};

}  // namespace npuward::kube
