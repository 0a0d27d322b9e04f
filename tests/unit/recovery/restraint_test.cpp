// The breaker, observe mode, and operators' holds.

#include <csignal>

#include "tests/unit/recovery/scenario.h"

namespace npuward::simulation {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Restraint : public Scenario {
 protected:
  Restraint() { policy.sub_healthy_strategy = SubHealthyStrategy::grace_exit; }

  BreakerView breaker() { return std::get<BreakerView>(ask(GetBreaker{})); }
  NodeView node(int number) { return std::get<NodeList>(ask(ListNodes{})).nodes.at(number - 1); }
  void restart_controller() {
    world().stop_controller();
    world().start_controller();
    world().run_for(2s);
  }
  // Four nodes of the job fall sick at once, which is one more than the breaker allows.
  void trip(int nodes) {
    start(nodes, 4);
    std::vector<OutsideFault> faults;
    for (const char* name : {"node-1", "node-2", "node-3", "node-4"})
      faults.push_back({.node = name, .id = "x", .fault = {.level = FaultLevel::sub_health}});
    ask(ReportFaults{faults});
    world().run_for(1min);
  }
  void clear(const std::string& name) { ask(ReportFaults{{{.node = name, .clears = true}}}); }
};

TEST_F(Restraint, OneCodeOn300Of1000NodesEvictsNoMoreThanTheLimit) {
  World fleet(1, 1000, 1);
  for (int number = 0; number < 300; ++number)
    fleet.submit("job" + std::to_string(number), 1, 1, policy, {.step_time = 10s});
  for (int sick = 1; sick <= 300; ++sick) fleet.set_fault(sick, 0, broken);
  fleet.run_for(10s);
  int disturbed = 0;
  for (int number = 0; number < 300; ++number)
    disturbed += fleet.record("job" + std::to_string(number)).incident ? 1 : 0;
  EXPECT_EQ(disturbed, 50);
}

TEST_F(Restraint, ATrippedBreakerOutlastsARestartAndItsWindow) {
  trip(8);
  const auto before = pids();
  restart_controller();
  ASSERT_TRUE(world().run_until([&] { return training().step() > 5900; }));
  EXPECT_EQ(breaker().state, BreakerState::tripped);
  EXPECT_EQ(breaker().held.size(), 4);
  EXPECT_TRUE(said("HeldByBreaker"));
  EXPECT_EQ(pids(), before);
}

TEST_F(Restraint, ResumingActsOnNoFaultThatHasSinceCleared) {
  trip(8);
  for (const char* name : {"node-1", "node-2", "node-3", "node-4"}) clear(name);
  ask(SetBreaker{.paused = false});
  world().run_for(1min);
  EXPECT_EQ(job().generation.number, 1);
}

TEST_F(Restraint, ResumingActsOnThePresentFaultsWithoutTrippingAgain) {
  trip(8);
  ask(SetBreaker{.paused = false});
  EXPECT_EQ(incident().strategy, "graceExit");
  EXPECT_THAT(nodes(), ElementsAre("node-5", "node-6", "node-7", "node-8"));
  EXPECT_EQ(breaker().state, BreakerState::closed);
}

TEST_F(Restraint, ResumingAlsoCoversFaultyNodesThatCannotBeRead) {
  trip(8);
  for (int number = 1; number <= 4; ++number) world().set_probe_broken(number, true);
  world().run_for(20s);
  ASSERT_EQ(node(1).state, NodeState::unknown);
  EXPECT_EQ(breaker().held.size(), 4);
  ask(SetBreaker{.paused = false});
  world().run_for(20s);
  EXPECT_EQ(breaker().state, BreakerState::closed);
}

TEST_F(Restraint, ACrashedJobRecoversWhereItIsThoughEveryNodeSeemsSick) {
  trip(4);
  training().signal(rank(0), SIGKILL);
  EXPECT_EQ(incident().outcome, IncidentOutcome::recovered);
  EXPECT_THAT(nodes(), ElementsAre("node-1", "node-2", "node-3", "node-4"));
}

TEST_F(Restraint, ACrashOnABrokenChipStillMovesWhileTheBreakerIsPaused) {
  start(3, 2);
  ask(SetBreaker{.paused = true});
  world().set_fault(1, 0, broken);
  world().run_for(1min);
  EXPECT_EQ(job().generation.number, 1);
  training().signal(rank(0), SIGKILL);
  EXPECT_FALSE(incident().charged);
  EXPECT_THAT(nodes(), ElementsAre("node-3", "node-2"));
}

TEST_F(Restraint, DrillsDoNotTripTheBreaker) {
  start(8, 4);
  for (const char* name : {"node-1", "node-2", "node-3", "node-4"})
    world().ask(InjectDrill{.node = name, .code = hot});
  EXPECT_TRUE(incident().drill);
  EXPECT_EQ(breaker().state, BreakerState::closed);
}

TEST_F(Restraint, ObserveModeRecordsEachDecisionAndTouchesNothing) {
  settings.observe = true;
  allow({Rung::recover_in_place, Rung::recover});
  start(3, 2);
  const auto before = pids();
  world().set_fault(1, 0, hot);
  EXPECT_EQ(incident(1).strategy, "graceExit");
  world().set_fault(2, 0, broken);
  EXPECT_EQ(incident(2).strategy, "recover");
  rank(1)->hangs = true;
  EXPECT_EQ(incident(3).strategy, "recover-in-place");
  world().run_for(5min);
  ASSERT_EQ(world().history("job").incidents.size(), 3);
  for (const Incident& each : world().history("job").incidents)
    EXPECT_EQ(each.outcome, IncidentOutcome::observed);
  EXPECT_EQ(pids(), before);
}

TEST_F(Restraint, AnObservedJobThatCrashesIsStillRestarted) {
  settings.observe = true;
  start(3, 2);
  training().signal(rank(0), SIGKILL);
  EXPECT_EQ(incident().outcome, IncidentOutcome::recovered);
  EXPECT_THAT(nodes(), ElementsAre("node-1", "node-2"));
}

TEST_F(Restraint, AFaultThatClearsDoesNotLiftAnOperatorsHold) {
  start(2, 1);
  world().set_fault(2, 0, broken);
  ask(HoldNode{.node = "node-2"});
  world().run_for(10s);
  world().clear_faults(2);
  restart_controller();
  world().run_for(10s);
  world().submit("later", 1, 1, policy, script);
  EXPECT_EQ(node(2).state, NodeState::healthy);
  EXPECT_THAT(world().record("later").waits_for, HasSubstr("1 held by an operator"));
  ask(ReleaseNode{"node-2"});
  EXPECT_TRUE(world().run_until([&] { return world().record("later").generation.number == 1; }));
}

TEST_F(Restraint, ACordonMovesNothingAndADrainMovesEvenAJobThatIgnoresFaults) {
  policy = {.backoff_limit = 1};
  start(3, 1);
  ask(HoldNode{.node = "node-1"});
  world().run_for(1min);
  EXPECT_EQ(job().generation.number, 1);
  for (std::size_t number = 1; number <= 2; ++number) {
    ask(HoldNode{.node = nodes().front(), .kind = HoldKind::drain});
    EXPECT_EQ(incident(number).actor, "tester");
  }
  EXPECT_EQ(ending(), JobState::succeeded);
  EXPECT_EQ(training().steps_redone(), 0);
}

TEST_F(Restraint, AnOldKillDoesNotReachTheJobThatCameAfter) {
  start(1, 1);
  world().weather = {.duplication_percent = 100, .most_delay = 8s};
  ask(CancelJob{{"default", "job"}, true});
  world().submit("next", 1, 2, policy, script);
  world().run_for(2s);
  world().weather = {};
  world().run_for(2min);
  EXPECT_EQ(ending(), JobState::cancelled);
  EXPECT_EQ(world().record("next").generation.number, 1);
  EXPECT_GT(world().training("next").step(), 0);
}

TEST_F(Restraint, AReportWithOneBadEntryChangesNothing) {
  start(2, 1);
  const Fault fault{.level = FaultLevel::separate_npu};
  EXPECT_TRUE(std::holds_alternative<Refused>(
      ask(ReportFaults{{{.node = "node-1", .id = "a", .fault = fault},
                        {.node = "node-2", .chips = {LogicId{9}}, .id = "b", .fault = fault}}})));
  EXPECT_EQ(node(1).state, NodeState::healthy);
}

TEST_F(Restraint, PreSeparationLetsTheJobFinishAndTakesNoOther) {
  start(1, 1);
  ask(ReportFaults{{{.node = "node-1", .id = "a", .fault = {.level = FaultLevel::pre_separate_npu}}}});
  world().submit("later", 1, 0, policy, script);
  EXPECT_EQ(ending(), JobState::succeeded);
  EXPECT_EQ(job().generation.number, 1);
  EXPECT_EQ(world().record("later").generation.number, 0);
}

}  // namespace
}  // namespace npuward::simulation
