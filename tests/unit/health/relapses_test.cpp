#include <gtest/gtest.h>

#include "health/assessor.h"

namespace npuward {
namespace {

class Relapsing : public testing::Test {
 protected:
  // The first chip's level after a reading with the code on the first `sick` chips.
  std::optional<FaultLevel> after(Duration wait, int sick) {
    std::vector<ChipHealth> chips{{.health = "OK"}, {.card = CardId{1}, .health = "OK"}};
    for (int index = 0; index < sick; ++index) chips.at(index).faults = {fault};
    assessor.on_reading(now += wait, judge_node(chips));
    return assessor.assess(now).chips.at(0).level;
  }
  std::optional<FaultLevel> after_episodes(int episodes, Duration apart, bool shared = false) {
    for (int episode = 0; episode < episodes; ++episode) {
      after(apart, 1);
      after(5s, shared ? 2 : 1);
      after(5s, 0);
    }
    return after(1min, 0);
  }

  Time now{1'000'000s};
  Fault fault{.code = "80E24E00", .level = FaultLevel::restart_npu};
  HealthSettings settings{.faults = shipped_fault_rules()};
  Assessor assessor{settings, {}, {}};
};

TEST_F(Relapsing, TheThirdEpisodeInADayIsolatesUntilTwoAreQuietAlsoAcrossRestarts) {
  EXPECT_FALSE(after_episodes(2, 1h));
  assessor = Assessor(settings, {}, assessor.memory());
  EXPECT_EQ(after_episodes(1, 1h), FaultLevel::manually_separate_npu);
  EXPECT_TRUE(after(47h, 0));
  EXPECT_FALSE(after(1h, 0));
}

TEST_F(Relapsing, AnOperatorCanReleaseSooner) {
  ASSERT_TRUE(after_episodes(3, 1h));
  EXPECT_TRUE(assessor.release({}));
  EXPECT_FALSE(after_episodes(1, 1h));
}

TEST_F(Relapsing, ACodeOnSeveralChipsAtOnceIsTheSoftwaresDoing) { EXPECT_FALSE(after_episodes(5, 1h, true)); }

TEST_F(Relapsing, RareOrMildFaultsAndOurOwnResetsIsolateNothing) {
  EXPECT_FALSE(after_episodes(5, 13h));
  assessor.excuse({ChipAddress{}});
  EXPECT_FALSE(after_episodes(5, 1h));
  assessor.excuse({});
  fault.level = FaultLevel::sub_health;
  EXPECT_FALSE(after_episodes(5, 1h));
}

TEST_F(Relapsing, ACodesOwnRuleWins) {
  settings.faults.frequency[0x80E24E00] = {.window = 24h, .times = 10};
  assessor.configure(settings);
  EXPECT_FALSE(after_episodes(5, 1h));
}

}  // namespace
}  // namespace npuward
