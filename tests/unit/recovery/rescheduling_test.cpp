#include <csignal>

#include "tests/simulation/chaos.h"
#include "tests/unit/recovery/scenario.h"

namespace npuward::simulation {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Rescheduling : public Scenario {};

TEST_F(Rescheduling, GraceExitSavesMovesAndLosesNoStep) {
  policy.sub_healthy_strategy = SubHealthyStrategy::grace_exit;
  start(3, 2);
  world().set_fault(1, 1, hot);
  EXPECT_EQ(incident().strategy, "graceExit");
  EXPECT_THAT(nodes(), ElementsAre("node-3", "node-2"));
  EXPECT_EQ(ending(), JobState::succeeded);
  EXPECT_EQ(training().steps_redone(), 0);
  EXPECT_EQ(job().budgets.retries_used, 0);
}

TEST_F(Rescheduling, OneCrashAmongManyRanksIsOneIncidentWithTheRightCulprit) {
  start(32, 32);
  training().signal(rank(41), SIGKILL);
  EXPECT_EQ(incident().rank, 41);
  world().run_for(30s);
  EXPECT_EQ(job().generation.number, 2);
  EXPECT_EQ(job().budgets.retries_used, 1);
}

TEST_F(Rescheduling, AProbeThatFindsAFaultRefundsTheCrash) {
  start(3, 2);
  world().set_fault(2, 0, broken);
  training().signal(rank(2), SIGKILL);
  EXPECT_EQ(ending(), JobState::succeeded);
  EXPECT_EQ(job().budgets.retries_used, 0);
  EXPECT_THAT(nodes(), ElementsAre("node-1", "node-3"));
  ASSERT_EQ(world().history("job").incidents.size(), 1);
  EXPECT_THAT(incident().cause, HasSubstr(broken));
}

TEST_F(Rescheduling, NoJobFailsForLackOfRetriesBeforeTheProbeAnswers) {
  policy.fault_retry_times = 0;
  start(3, 2);
  world().set_fault(2, 0, broken);
  training().signal(rank(2), SIGKILL);
  EXPECT_EQ(ending(), JobState::succeeded);
}

TEST_F(Rescheduling, FaultSchedulingOffFailsOnACrashDespiteItsBudget) {
  policy.fault_scheduling = FaultScheduling::off;
  start(2, 2);
  training().signal(rank(0), SIGKILL);
  EXPECT_EQ(ending(), JobState::failed);
  EXPECT_EQ(job().generation.number, 1);
}

TEST_F(Rescheduling, AFailingProbeKillsNothingAndTakesNoNewJob) {
  policy.sub_healthy_strategy = SubHealthyStrategy::force_exit;
  start(2, 1);
  const auto before = pids();
  world().set_probe_broken(1, true);
  world().set_probe_broken(2, true);
  world().run_for(10s);
  world().submit("later", 1, 1, policy, script);
  world().run_for(1min);
  EXPECT_EQ(pids(), before);
  EXPECT_THAT(world().record("later").waits_for, HasSubstr("2 Unknown"));
}

TEST_F(Rescheduling, ASilentNodeWhoseJobProgressesIsLeftAlone) {
  start(3, 2);
  const auto before = pids();
  world().set_reaches_controller(2, false);
  world().run_for(2min);
  EXPECT_TRUE(said("NodeSilent"));
  EXPECT_EQ(pids(), before);
}

TEST_F(Rescheduling, AJobWhoseNodesAreAllSilentWaits) {
  start(3, 1);
  world().kill_node(1);
  world().run_for(10min);
  EXPECT_EQ(job().generation.number, 1);
  world().start_agent(1);
  EXPECT_EQ(ending(), JobState::succeeded);
  EXPECT_EQ(job().budgets.retries_used, 0);
}

TEST_F(Rescheduling, TheGracePeriodEndsWithoutTheController) {
  policy.sub_healthy_strategy = SubHealthyStrategy::grace_exit;
  script.on_sigterm = Script::OnSigterm::ignore;
  start(2, 1);
  const Rank deaf = rank(0);
  world().set_fault(1, 0, hot);
  ASSERT_TRUE(world().run_until([&] { return deaf->sigterms == 1; }));
  world().stop_controller();
  world().stop_agent(1);
  world().run_for(policy.grace_period - 1ms);
  EXPECT_FALSE(deaf->got_sigkill);
  world().run_for(2ms);
  EXPECT_TRUE(deaf->got_sigkill);
}

TEST_F(Rescheduling, ASaveCloseToTheGracePeriodIsWarnedOf) {
  policy.sub_healthy_strategy = SubHealthyStrategy::grace_exit;
  script.save_time = 25s;
  start(2, 1);
  world().set_fault(1, 0, hot);
  EXPECT_EQ(incident().stops.at(0).outcome, SaveOutcome::saved);
  EXPECT_TRUE(said("GracePeriodTight"));
}

TEST_F(Rescheduling, AnUnkillableRankKeepsItsChipsAndTheJobMoves) {
  start(3, 2);
  rank(0)->cannot_die = rank(0)->hangs = true;
  training().signal(rank(2), SIGKILL);
  incident();
  EXPECT_TRUE(said("Unkillable"));
  EXPECT_THAT(nodes(), ElementsAre("node-3", "node-2"));
  world().submit("later", 1, 1, policy, script);
  world().run_for(1min);
  EXPECT_EQ(world().record("later").generation.number, 0);
}

TEST_F(Rescheduling, ANodeThatCannotStartLaunchersIsPassedOver) {
  start(3, 1);
  world().set_launches_fail(2, true);
  world().set_fault(1, 0, broken);
  EXPECT_EQ(incident().outcome, IncidentOutcome::recovered);
  EXPECT_TRUE(said("LaunchFailed"));
  EXPECT_THAT(nodes(), ElementsAre("node-3"));
}

TEST_F(Rescheduling, ADrainStillMovesAJobOneOfWhoseReplicasHasSucceeded) {
  start(3, 2);
  training().finish_early(rank(2));
  training().finish_early(rank(2));
  world().run_for(5s);
  ask(HoldNode{.node = "node-1", .kind = HoldKind::drain});
  EXPECT_EQ(incident().rule, "node drain");
  EXPECT_THAT(nodes(), ElementsAre("node-3", "node-2"));
}

TEST_F(Rescheduling, JobLevelGivesUpHealthyNodesWhileItWaits) {
  start(2, 2);
  world().set_fault(1, 0, broken);
  ASSERT_TRUE(world().run_until([&] { return said("Waiting"); }));
  EXPECT_TRUE(job().instances.empty());
}

TEST_F(Rescheduling, PodLevelHoldsHealthyNodesAndThenEscalates) {
  policy.pod_rescheduling = true;
  start(2, 2);
  world().set_fault(1, 0, broken);
  ASSERT_TRUE(world().run_until([&] { return said("Waiting"); }));
  ASSERT_EQ(job().instances.size(), 1);
  EXPECT_EQ(job().instances[0].node, "node-2");
  ASSERT_TRUE(world().run_until([&] { return said("JobLevel"); }));
  EXPECT_TRUE(job().instances.empty());
  world().clear_faults(1);
  EXPECT_EQ(ending(), JobState::succeeded);
}

TEST_F(Rescheduling, NothingIsOrderedWhileTheStoreFails) {
  start(2, 2);
  world().weather.store_failure_percent = 100;
  world().set_fault(1, 0, broken);
  world().run_for(30s);
  EXPECT_EQ(rank(0)->sigterms, 0);
  world().weather = {};
  EXPECT_TRUE(world().run_until([&] { return said("Saved"); }));
}

TEST_F(Rescheduling, OnlyItsOwnerOrAnOperatorControlsAJob) {
  start(1, 1);
  const auto refuses = [&](const Request& request, Access access) {
    const auto reply = world().ask(request, {.name = "other", .access = access});
    EXPECT_TRUE(world().run_until([&] { return reply->has_value(); }));
    return std::holds_alternative<Refused>(reply->value_or(Done{}));
  };
  const CancelJob cancel{{"default", "job"}};
  EXPECT_TRUE(refuses(cancel, Access::user));
  EXPECT_TRUE(refuses(cancel, Access::node));
  EXPECT_TRUE(refuses(InjectDrill{.node = "node-1", .code = hot}, Access::user));
  EXPECT_TRUE(refuses(SubmitJob{job().spec}, Access::viewer));
  EXPECT_FALSE(refuses(ListJobs{}, Access::viewer));
  EXPECT_FALSE(refuses(cancel, Access::cluster_operator));
  EXPECT_EQ(ending(), JobState::cancelled);
}

TEST(Simulation, ASeedReplaysExactly) {
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    const ChaosOutcome first = run_chaos(seed, true);
    EXPECT_NE(first.fingerprint, run_chaos(seed + 1).fingerprint);
    EXPECT_EQ(first, run_chaos(seed, true));
  }
}

}  // namespace
}  // namespace npuward::simulation
