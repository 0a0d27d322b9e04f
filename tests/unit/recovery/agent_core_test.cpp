#include "recovery/agent/agent_core.h"

#include <gtest/gtest.h>

namespace npuward::agent {
namespace {

class Agent : public testing::Test {
 protected:
  template <class Wanted>
  std::vector<Wanted> decide(Duration later = {}) {
    now += later;
    std::vector<Wanted> wanted;
    for (const Action& action : core.decide(now)) {
      if (const auto* match = std::get_if<Wanted>(&action)) wanted.push_back(*match);
    }
    return wanted;
  }
  void order(Stamp stamp, Goal goal, int revision = 1,
             std::int64_t life = started.time_since_epoch().count()) {
    core.handle(now,
                NodeOrder{stamp, life, {.instance = "a", .revision = revision, .directive = {.goal = goal}}});
  }

  static constexpr Time started{1000s};
  Time now = started;
  Core core{
      now, "address", 5s, {.state = NodeState::unhealthy, .chips = {{.faults = {{.code = "80818C00"}}}}}};
};

TEST_F(Agent, StartsUnknownAndKeepsKnownFaults) {
  const NodeHealth health = decide<NodeReport>().at(0).health;
  EXPECT_EQ(health.state, NodeState::unknown);
  EXPECT_EQ(health.chips.at(0).faults.at(0).code, "80818C00");
}

TEST_F(Agent, AHungProbeIsNotJoinedByAnotherAndStopsNoHeartbeat) {
  EXPECT_EQ(decide<Probe>().size(), 1);
  EXPECT_TRUE(decide<Probe>(1min).empty());
  EXPECT_EQ(decide<NodeReport>(1s).size(), 1);
}

TEST_F(Agent, ACrashIsOwedAProbeThatStartsAfterIt) {
  order({1, 1}, Goal::idle);
  ASSERT_EQ(decide<Probe>().size(), 1);
  core.handle(now, InstanceStatus{.instance = "a", .revision = 1, .failures = {{.summary = "crash"}}});
  core.handle(now, Probed{});
  EXPECT_EQ(decide<Probe>().size(), 1);
  EXPECT_TRUE(decide<NodeReport>(1s).at(0).probe_owed);
  core.handle(now, Probed{});
  EXPECT_FALSE(decide<NodeReport>().at(0).probe_owed);
}

TEST_F(Agent, DropsOrdersOfAnOlderTermOrForAnEarlierAgent) {
  order({2, 1}, Goal::idle);
  order({2, 1}, Goal::idle);
  EXPECT_EQ(decide<StartLauncher>().size(), 1);
  order({1, 99}, Goal::kill, 2);
  order({2, 2}, Goal::kill, 2, 1);
  EXPECT_TRUE(decide<InstanceOrder>().empty());
}

TEST_F(Agent, StartsNoLauncherOnAChipThatAnotherHas) {
  std::int64_t sequence = 0;
  for (const char* instance : {"a", "b"}) {
    core.handle(now, NodeOrder{{1, ++sequence},
                               started.time_since_epoch().count(),
                               {.instance = instance, .launch = {.chips = {AssignedChip{}}}}});
  }
  EXPECT_EQ(decide<StartLauncher>().size(), 1);
  EXPECT_EQ(decide<NodeReport>(1s).at(0).instances.at(1).phase, InstancePhase::gone);
}

TEST_F(Agent, KillsALauncherThatIgnoresAStop) {
  order({1, 1}, Goal::idle);
  order({1, 2}, Goal::stop, 2);
  EXPECT_TRUE(decide<KillLauncher>(14s).empty());
  EXPECT_EQ(decide<KillLauncher>(1s).size(), 1);
  EXPECT_EQ(decide<NodeReport>(15s).at(0).instances.at(0).phase, InstancePhase::stuck);
}

}  // namespace
}  // namespace npuward::agent
