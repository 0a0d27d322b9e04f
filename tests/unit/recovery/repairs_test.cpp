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
    health = judge_node({{.health = chip_health, .faults = {{.code = "1", .level = level}}},
                         {.card = CardId{1}, .logic_id = LogicId{1}, .health = "OK"}});
    actions = repairs.advance(situation, health);
    return std::ranges::any_of(
        actions, [](const RepairAction& action) { return std::holds_alternative<Wanted>(action); });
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
  std::string chip_health = "Alarm";
  std::vector<RepairAction> actions;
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

TEST_F(Reset, GoesOutOfBandOnceWhenInBandFails) {
  settings.reset.in_band = true;
  reach_the_last_check();
  repairs.on_tool_ended({.output = idle_table});
  for (const bool in_band : {true, false}) {
    ASSERT_TRUE(asks_after(1s));
    EXPECT_EQ(std::get<ResetChip>(actions.at(0)).in_band, in_band);
    repairs.on_tool_ended({.output = "Status : Fail\n"});
  }
  EXPECT_FALSE(asks_after(1s));
  EXPECT_EQ(repairs.memory().chips.at(0).resets.size(), 1);
}

TEST_F(Reset, ThatSaysOkButLeavesTheChipUnreadableIsolatesIt) {
  reach_the_last_check();
  repairs.on_tool_ended({.output = idle_table});
  ASSERT_TRUE(asks_after(0s));
  repairs.on_tool_ended({.output = "Status : OK\n"});
  chip_health = "UNKNOWN";
  asks_after(1s);
  situation.reading_began = situation.now;
  asks_after(149s);
  EXPECT_TRUE(repairs.awaits_reading());
  asks_after(2s);
  EXPECT_EQ(repairs.memory().chips.at(0).isolated, "did not come back from a reset");
}

TEST_F(Reset, AFaultUnderTheValidationsLoadFailsItThoughTheCommandPasses) {
  settings = {.validation = {.command = "burn-in"}};
  asks_after(0s);
  level = FaultLevel::not_handle;
  ASSERT_TRUE(asks_after<ListProcesses>(1s));
  repairs.on_tool_ended({.output = idle_table});
  ASSERT_TRUE(asks_after<Validate>(1s));
  level = FaultLevel::restart_npu;
  asks_after(1s);
  level = FaultLevel::not_handle;
  repairs.on_tool_ended({});
  asks_after(1s);
  situation.reading_began = situation.now;
  asks_after(1s);
  EXPECT_TRUE(repairs.memory().chips.at(0).isolated.starts_with("failed validation (under its load"));
}

TEST(Ring, IsTheWholeNodeUnlessItsChipsStandAlone) {
  const auto size_for = [](const char* name) {
    const std::vector<ChipHealth> chips{{.name = name},
                                        {.card = CardId{1}, .physical_id = PhysicalId{1}, .name = name}};
    return ring_of(chips[0], chips, std::nullopt).size();
  };
  EXPECT_EQ(size_for("910B3"), 2);
  EXPECT_EQ(size_for("310P3"), 1);
  EXPECT_EQ(size_for("Ascend950PR"), 1);
}

}  // namespace
}  // namespace npuward::agent
