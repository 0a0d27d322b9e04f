// Silent nodes: when they are waited for, given up and powered off.

#include <csignal>

#include "tests/unit/recovery/scenario.h"

namespace npuward::simulation {
namespace {

using controller::Phase;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class Fencing : public Scenario {
 protected:
  Fencing() {
    settings.can_fence = true;
    policy.grace_period = 20min;
    script.steps = 60000;
  }
  NodeView node(int number) { return std::get<NodeList>(ask(ListNodes{})).nodes.at(number - 1); }
  std::vector<std::string> fenced() {
    std::vector<std::string> names;
    for (const FenceCall& call : world().fence_calls()) names.push_back(call.node);
    return names;
  }
  Duration time_until_recovered() {
    const Time began = world().timeline.now();
    EXPECT_EQ(incident().outcome, IncidentOutcome::recovered);
    return world().timeline.now() - began;
  }
};

TEST_F(Fencing, MovesAJobWhoseNodesAreAllSilent) {
  start(3, 1);
  world().cut_power(1);
  world().run_for(55s);
  EXPECT_THAT(fenced(), IsEmpty());
  EXPECT_LT(time_until_recovered(), 15s);
  EXPECT_THAT(incident().cause, HasSubstr("fenced by controller"));
  EXPECT_EQ(job().budgets.retries_used, 0);
}

TEST_F(Fencing, SparesTheGracePeriodOncePeersHaveFailed) {
  start(3, 2);
  world().cut_power(2);
  training().raise(rank(0), FailureKind::collective);
  EXPECT_LT(time_until_recovered(), 20s);
  EXPECT_THAT(fenced(), ElementsAre("node-2"));
}

TEST_F(Fencing, LeavesASilentNodeWhoseJobProgresses) {
  start(3, 2);
  world().set_reaches_controller(2, false);
  world().run_for(10min);
  EXPECT_THAT(fenced(), IsEmpty());
}

TEST_F(Fencing, LeavesANodeThatAnotherJobStillTrainsOn) {
  start(2, 2, 1);
  world().submit("stuck", 2, 1, policy, script);
  world().run_for(10s);
  world().set_reaches_controller(2, false);
  world().training("stuck").signal(world().rank("stuck", 0), SIGKILL);
  world().run_for(5min);
  EXPECT_EQ(world().record("stuck").phase, Phase::stopping);
  EXPECT_THAT(fenced(), IsEmpty());
}

TEST_F(Fencing, LeavesANodeWhoseAgentHasDied) {
  start(3, 1);
  world().stop_agent(1);
  world().run_for(10min);
  EXPECT_THAT(fenced(), IsEmpty());
}

TEST_F(Fencing, LeavesANodeWhoseAgentStalledAndThenDied) {
  for (const Duration stall : {4s, 12s}) {
    start(3, 1);
    world().stall_agent(1, 1min);
    world().run_for(stall);
    world().stop_agent(1);
    world().run_for(2min);
    EXPECT_THAT(fenced(), IsEmpty());
  }
}

TEST_F(Fencing, LeavesNodesThatARestartedControllerHasNeverHeard) {
  start(3, 1);
  world().stop_controller();
  world().set_reaches_controller(1, false);
  world().start_controller();
  world().run_for(10min);
  EXPECT_THAT(fenced(), IsEmpty());
}

TEST_F(Fencing, AStalledControllerWakesAndDeclaresNobodyLost) {
  start(3, 2);
  world().stall_controller(5min);
  world().run_for(10min);
  EXPECT_THAT(fenced(), IsEmpty());
  EXPECT_FALSE(said("NodeSilent"));
}

TEST_F(Fencing, ManySilentNodesArePresumedOurFaultUntilTheLastHasHadTimeToReturn) {
  start(3, 1);
  for (const int number : {1, 2, 3}) world().set_reaches_controller(number, false);
  world().run_for(10min);
  EXPECT_THAT(node(1).reason, HasSubstr("the fault may be ours"));
  for (const int number : {2, 3}) world().set_reaches_controller(number, true);
  world().run_for(50s);
  EXPECT_THAT(fenced(), IsEmpty());
}

TEST_F(Fencing, APausedBreakerHoldsIt) {
  start(3, 1);
  ask(SetBreaker{true});
  world().cut_power(1);
  world().run_for(10min);
  EXPECT_THAT(fenced(), IsEmpty());
  ask(SetBreaker{false});
  EXPECT_LT(time_until_recovered(), 10s);
}

TEST_F(Fencing, ObserveModeHoldsIt) {
  settings.observe = true;
  start(3, 1);
  world().cut_power(1);
  world().run_for(10min);
  EXPECT_THAT(fenced(), IsEmpty());
}

TEST_F(Fencing, AFailingCommandBacksOffAndGivesUp) {
  start(3, 1);
  world().weather.fence_failure_percent = 100;
  world().cut_power(1);
  world().run_for(1h);
  const auto& calls = world().fence_calls();
  ASSERT_EQ(calls.size(), 8);
  EXPECT_GT(calls[7].time - calls[6].time, 10 * (calls[1].time - calls[0].time));
  EXPECT_TRUE(said("Fencing"));
  EXPECT_EQ(job().generation.number, 1);
}

TEST_F(Fencing, AnOperatorsFenceOutlastsARestartAndEndsWhatWasLeft) {
  settings.can_fence = false;
  start(2, 1);
  const Rank leftover = rank(0);
  EXPECT_TRUE(std::holds_alternative<Refused>(ask(FenceNode{"node-1"})));
  ask(HoldNode{"node-2"});
  world().set_reaches_controller(1, false);
  world().run_for(15s);
  EXPECT_TRUE(std::holds_alternative<Done>(ask(FenceNode{"node-1"})));
  world().stop_controller();
  world().start_controller();
  world().run_for(15s);
  EXPECT_TRUE(node(1).fence);
  world().set_reaches_controller(1, true);
  ASSERT_TRUE(world().run_until([&] { return !job().instances.empty(); }));
  EXPECT_TRUE(leftover->got_sigkill);
  EXPECT_LT(time_until_recovered(), 10s);
  EXPECT_FALSE(node(1).fence);
}

TEST_F(Fencing, PeersErrorsAndMissedHeartbeatsNeedNoNodeTimeout) {
  settings.node_timeout = 1min;
  allow({Rung::retry, Rung::recover});
  start(3, 2);
  world().cut_power(2);
  training().raise(rank(0), FailureKind::collective);
  EXPECT_LT(time_until_recovered(), 6s);
  EXPECT_EQ(incident().strategy, "recover");
  EXPECT_EQ(training().steps_redone(), 0);
  EXPECT_THAT(fenced(), IsEmpty());
}

TEST_F(Fencing, NewcomersNeverTrainBesideAGroupThatWasCutOffWhole) {
  settings.can_fence = false;
  allow({Rung::recover, Rung::elastic_training});
  start(4, 2);
  for (const int number : {1, 2}) world().set_reaches_controller(number, false);
  ask(InjectDrill{.node = "node-2", .code = broken});
  world().run_for(10min);
  EXPECT_EQ(training().generation(), 1);
  for (const int number : {1, 2}) world().set_reaches_controller(number, true);
  EXPECT_EQ(incident().outcome, IncidentOutcome::recovered);
}

TEST_F(Fencing, AnAgentsRestartDuringARecoveryCostsNothing) {
  allow({Rung::recover_in_place, Rung::recover});
  start(3, 2);
  const Rank survivor = rank(2);
  world().stop_agent(2);
  training().signal(rank(0), SIGKILL);
  for (const Phase phase : {Phase::training, Phase::starting}) {
    ASSERT_TRUE(world().run_until([&] { return job().phase == phase; }));
    world().stop_agent(2);
    world().run_for(3s);
    world().start_agent(2);
  }
  EXPECT_EQ(incident().strategy, "recover-in-place");
  EXPECT_EQ(rank(2), survivor);
  EXPECT_EQ(training().steps_redone(), 0);
}

}  // namespace
}  // namespace npuward::simulation
