#include "recovery/agent/repairs.h"

#include <gtest/gtest.h>

#include <algorithm>

namespace npuward::agent {
namespace {

constexpr const char* idle_table =
    "| NPU | Process id |\n+==+\n| No running processes found in NPU 0 |\n+==+\n";

class Reset : public testing::Test {
 protected:
  template <class Wanted = ResetChip>
  bool asks_after(Duration wait) {
    situation.now += wait;
    health = judge_node({{.health = "Alarm", .faults = {{.code = "1", .level = level}}},
                         {.card = CardId{1}, .logic_id = LogicId{1}, .health = "OK"}});
    return std::ranges::any_of(repairs.advance(situation, health), [](const RepairAction& action) {
      return std::holds_alternative<Wanted>(action);
    });
  }
  void reach_the_last_check() {
    asks_after(0s);
    asks_after(60s);
    ASSERT_EQ(health.chips[1].faults.at(0).level, FaultLevel::pre_separate_npu);
    asks_after(2s);
    ASSERT_FALSE(asks_after<ListProcesses>(1s)) << "the attempt is not yet on disk";
    situation.is_saved = true;
    ASSERT_TRUE(asks_after<ListProcesses>(1s));
  }

  const Chips neighbour{{CardId{1}}};
  FaultLevel level = FaultLevel::restart_npu;
  HealthSettings settings{.reset = {.enabled = true}};
  Repairs::Situation situation{.settings = settings, .may_act = true};
  Repairs repairs{{}, {}};
  NodeHealth health;
};

TEST_F(Reset, ComesOnlyAfterTheFenceTheSaveAndTheProcessTable) {
  reach_the_last_check();
  repairs.on_tool_ended({.output = idle_table});
  EXPECT_TRUE(asks_after(0s));
}

TEST_F(Reset, IsCalledOffAndRefundedWhenAnInstanceArrivesAtTheLastMoment) {
  reach_the_last_check();
  situation.held = neighbour;
  repairs.on_tool_ended({.output = idle_table});
  EXPECT_FALSE(asks_after(0s));
  EXPECT_TRUE(repairs.memory().chips.at(0).resets.empty());
  EXPECT_TRUE(health.chips[1].faults.empty());
}

TEST_F(Reset, IsCalledOffWhenTheBreakerOpens) {
  reach_the_last_check();
  situation.may_act = false;
  repairs.on_tool_ended({.output = idle_table});
  EXPECT_FALSE(asks_after(0s));
}

TEST_F(Reset, NeedsAProcessTable) {
  reach_the_last_check();
  repairs.on_tool_ended({.output = "| NPU | Health |\n"});
  EXPECT_FALSE(asks_after(0s));
}

TEST_F(Reset, AFaultThatCanWaitLeavesItsJobRunning) {
  level = FaultLevel::free_restart_npu;
  situation.held = {ChipAddress{}};
  asks_after(1h);
  EXPECT_FALSE(interrupts_job(health.chips[0].faults.at(0).level));
}

}  // namespace
}  // namespace npuward::agent
