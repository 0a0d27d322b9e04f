// Each rung, and each way of falling through to the next.

#include <csignal>

#include "tests/unit/recovery/scenario.h"

namespace npuward::simulation {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Ne;
using enum Rung;

class Ladder : public Scenario {
 protected:
  void expect_recovered_by(std::string_view strategy, bool loses_steps = false, std::size_t number = 1) {
    const Incident closed = incident(number);
    EXPECT_EQ(closed.strategy, strategy);
    EXPECT_EQ(closed.outcome, IncidentOutcome::recovered);
    const int step = training().step();
    EXPECT_TRUE(world().run_until([&] { return training().step() > step + 1; }, 1min));
    EXPECT_EQ(training().steps_redone() > 0, loses_steps);
    if (script.uses_library) {
      EXPECT_EQ(incident(number).steps_lost, training().steps_redone());
    }
  }
};

TEST_F(Ladder, RetryKeepsEveryProcess) {
  allow({retry, recover_in_place, recover});
  start(3, 2);
  const auto before = pids();
  training().raise(rank(1), FailureKind::device);
  expect_recovered_by("retry");
  EXPECT_EQ(pids(), before);
  EXPECT_EQ(job().budgets.retries_used, 0);
}

TEST_F(Ladder, RetryFallsToRecoverInPlaceWhenNotAllowed) {
  allow({recover_in_place});
  start(2, 2);
  const auto before = pids();
  training().raise(rank(1), FailureKind::device);
  expect_recovered_by("recover-in-place");
  EXPECT_THAT(pids(), ElementsAre(before[0], Ne(before[1]), before[2], before[3]));
}

TEST_F(Ladder, RetryFallsToRecoverInPlaceWhenTheProcessHasDied) {
  allow({retry, recover_in_place});
  start(2, 2);
  training().signal(rank(0), SIGKILL);
  expect_recovered_by("recover-in-place");
  EXPECT_EQ(job().budgets.retries_used, 1);
}

TEST_F(Ladder, RetryFallsToRecoverWhenTheChipsFaultStays) {
  allow({retry, recover});
  start(3, 2);
  world().set_fault(1, 0, hbm_error);
  expect_recovered_by("retry");
  expect_recovered_by("recover", false, 2);
  EXPECT_THAT(nodes(), ElementsAre("node-3", "node-2"));
}

TEST_F(Ladder, RecoverInPlaceAnswersARestartRequestThatClears) {
  allow({recover_in_place, recover});
  start(3, 2);
  const auto before = pids();
  world().set_fault(2, 1, upset);
  expect_recovered_by("recover-in-place");
  world().clear_faults(2);
  world().run_for(2min);
  EXPECT_THAT(pids(), ElementsAre(before[0], before[1], before[2], Ne(before[3])));
}

TEST_F(Ladder, RecoverInPlaceFallsToRecoverWhenNotAllowed) {
  allow({recover});
  start(3, 2);
  const auto before = pids();
  training().signal(rank(0), SIGKILL);
  expect_recovered_by("recover");
  EXPECT_THAT(pids(), ElementsAre(Ne(before[0]), Ne(before[1]), before[2], before[3]));
}

TEST_F(Ladder, RecoverInPlaceFallsToRecoverWhenTheProbeBlamesTheChip) {
  allow({recover_in_place, recover});
  start(3, 2);
  world().set_fault(1, 0, broken);
  training().signal(rank(0), SIGKILL);
  world().run_for(20s);
  expect_recovered_by("recover");
  EXPECT_THAT(nodes(), ElementsAre("node-3", "node-2"));
  EXPECT_EQ(job().budgets.retries_used, 0);
}

TEST_F(Ladder, RecoverInPlaceFallsThroughWhenNoGenerationHolds) {
  allow({recover_in_place});
  start(2, 2);
  for (int generation = 1; !said("StrategyFailed") && generation < 20; ++generation) {
    training().signal(rank(0), SIGKILL);
    world().run_until(
        [&] {
          return said("StrategyFailed") ||
                 (world().ranks("job").size() == 4 && rank(0)->generation > generation);
        },
        1min);
  }
  expect_recovered_by("exit", true);
  EXPECT_EQ(job().budgets.retries_used, 1);
}

TEST_F(Ladder, ASecondFaultJoinsTheIncident) {
  allow({recover_in_place, recover});
  start(4, 3);
  training().signal(rank(0), SIGKILL);
  ASSERT_TRUE(world().run_until([&] { return job().generation.number == 2; }));
  world().kill_node(3);
  expect_recovered_by("recover");
  EXPECT_THAT(nodes(), ElementsAre("node-1", "node-2", "node-4"));
}

TEST_F(Ladder, AStuckSurvivorIsReplacedToo) {
  allow({recover_in_place});
  start(2, 2);
  const auto before = pids();
  rank(3)->hangs = true;
  training().signal(rank(0), SIGKILL);
  expect_recovered_by("recover-in-place");
  EXPECT_THAT(pids(), ElementsAre(Ne(before[0]), before[1], before[2], Ne(before[3])));
}

TEST_F(Ladder, TheLastValidCopyGetsAGracePeriod) {
  allow({recover_in_place});
  start(1, 1);
  const Rank last = rank(1);
  last->hangs = true;
  training().signal(rank(0), SIGKILL);
  world().run_for(policy.grace_period - 1s);
  EXPECT_FALSE(last->got_sigkill);
  expect_recovered_by("recover-in-place", true);
}

TEST_F(Ladder, ShardedStateReturnsToTheCheckpoint) {
  allow({recover_in_place});
  script.is_sharded = true;
  start(2, 2);
  training().signal(rank(1), SIGKILL);
  expect_recovered_by("recover-in-place", true);
  EXPECT_EQ(incident().state_source, "checkpoint");
}

TEST_F(Ladder, RecoverUsesAWarmStandby) {
  allow({recover});
  policy.standby_replicas = 1;
  start(3, 2);
  world().run_for(10s);
  world().kill_node(1);
  expect_recovered_by("recover");
  EXPECT_TRUE(rank(0)->is_warm);
}

TEST_F(Ladder, RecoverFallsToElasticTrainingAndGrowsBack) {
  allow({recover, elastic_training});
  start(3, 3);
  world().set_fault(1, 0, broken);
  expect_recovered_by("elastic-training");
  EXPECT_EQ(rank(0)->world_size, 4);
  world().clear_faults(1);
  ASSERT_TRUE(world().run_until(
      [&] { return job().pods.size() == 3 && job().phase == controller::Phase::training; }));
  EXPECT_EQ(rank(0)->world_size, 6);
  EXPECT_EQ(training().steps_redone(), 0);
}

TEST_F(Ladder, RecoverFallsToDumpWhenNoNodeComes) {
  allow({recover, dump});
  policy.wait_reschedule_timeout = 30s;
  start(2, 2);
  world().set_fault(1, 0, broken);
  ASSERT_TRUE(world().run_until([&] { return said("Saved"); }));
  EXPECT_TRUE(said("StrategyFailed"));
  world().clear_faults(1);
  expect_recovered_by("dump");
}

TEST_F(Ladder, RecoverFallsToDumpWhenNoReplicaSurvives) {
  allow({recover, elastic_training, dump});
  start(2, 1);
  world().set_fault(1, 0, broken);
  expect_recovered_by("dump");
  EXPECT_THAT(nodes(), ElementsAre("node-2"));
}

TEST_F(Ladder, ElasticTrainingFallsThroughWhenTheStateCannotShrink) {
  allow({elastic_training});
  start(2, 2);
  world().set_fault(1, 0, broken);
  ASSERT_TRUE(world().run_until([&] { return world().ranks("job").back()->world_size == 2; }));
  training().raise(world().ranks("job").back(), FailureKind::fatal);
  world().clear_faults(1);
  expect_recovered_by("exit", true);
}

TEST_F(Ladder, DumpFallsToExitWhenItFails) {
  allow({dump});
  start(2, 2);
  training().dumps_fail = true;
  training().signal(rank(2), SIGKILL);
  expect_recovered_by("exit", true);
}

TEST_F(Ladder, DumpFallsToExitWhenASurvivorDies) {
  allow({dump});
  start(2, 2);
  training().signal(rank(2), SIGKILL);
  ASSERT_TRUE(world().run_until([&] { return rank(0)->state == RankProcess::State::dumping; }));
  training().signal(rank(0), SIGKILL);
  expect_recovered_by("exit", true);
  EXPECT_EQ(job().budgets.retries_used, 1);
}

TEST_F(Ladder, TheLastCrashIsDumpedBeforeTheJobFails) {
  allow({recover_in_place, dump});
  policy.fault_retry_times = 0;
  start(2, 2);
  training().signal(rank(2), SIGKILL);
  EXPECT_EQ(ending(), JobState::failed);
  EXPECT_EQ(job().commit.value_or(Commit{}).step, training().step());
}

TEST_F(Ladder, WithoutTheLibraryRungsAreSkippedAndSaidToBe) {
  allow({retry, recover_in_place, recover, elastic_training});
  script.uses_library = false;
  start(2, 2);
  training().signal(rank(2), SIGKILL);
  expect_recovered_by("exit", true);
  EXPECT_TRUE(said("StrategySkipped"));
}

TEST_F(Ladder, WithoutTheLibraryDumpIsSigtermEvenUnderForce) {
  allow({dump});
  script.uses_library = false;
  policy.fault_scheduling = FaultScheduling::force;
  start(3, 2);
  world().set_fault(1, 0, broken);
  expect_recovered_by("dump");
}

TEST_F(Ladder, PausedProcessRecoveryFallsToExit) {
  allow({recover_in_place});
  start(2, 2);
  world().ask(SetProcessRecovery{{"default", "job"}, ProcessRecovery::pause});
  world().run_for(100ms);
  training().signal(rank(2), SIGKILL);
  expect_recovered_by("exit", true);
}

TEST_F(Ladder, AnUnreadableCheckpointFailsTheJob) {
  allow({recover_in_place});
  start(2, 2);
  training().raise(rank(2), FailureKind::fatal);
  EXPECT_EQ(ending(), JobState::failed);
}

TEST_F(Ladder, EveryRankRaisingTheSameExceptionIsOneCharge) {
  allow({recover_in_place});
  start(2, 2);
  for (const Rank& each : world().ranks("job")) {
    training().raise(each, FailureKind::exception);
    each->hangs = true;
  }
  expect_recovered_by("recover-in-place", true);
  EXPECT_EQ(job().budgets.retries_used, 1);
}

TEST_F(Ladder, AHangNamesTheRankThatTheOthersWaitFor) {
  allow({recover_in_place});
  start(2, 2);
  const auto before = pids();
  rank(2)->hangs = true;
  expect_recovered_by("recover-in-place");
  EXPECT_THAT(incident().cause, HasSubstr("the others wait for rank 2"));
  EXPECT_THAT(incident().evidence, HasSubstr("ranks 0-1, 3:\nin a collective"));
  EXPECT_THAT(pids(), ElementsAre(before[0], before[1], Ne(before[2]), before[3]));
}

TEST_F(Ladder, AHangOnASingleNodeTakesOneGeneration) {
  allow({recover_in_place});
  start(1, 1);
  rank(1)->hangs = true;
  expect_recovered_by("recover-in-place");
  EXPECT_EQ(job().generation.number, 2);
}

TEST_F(Ladder, ABugDuringAHotSwitchsWarmUpIsTheJobsOwn) {
  allow({recover_in_place});
  policy.sub_healthy_strategy = SubHealthyStrategy::hot_switch;
  start(3, 2);
  world().set_fault(1, 0, hot);
  ASSERT_TRUE(world().run_until([&] { return said("Warming"); }));
  training().raise(rank(3), FailureKind::exception);
  EXPECT_EQ(incident(2).rank, 3);
  EXPECT_TRUE(incident(2).charged);
  expect_recovered_by("hotSwitch", false, 3);
}

TEST_F(Ladder, TheLearnedHangTimeoutDoublesAfterARepeatAtTheSameStep) {
  allow({recover_in_place});
  start(2, 2);
  for (std::size_t number = 1; number <= 3; ++number) {
    rank(2)->hangs = true;
    EXPECT_THAT(incident(number).cause, HasSubstr(number < 3 ? "for 1m after" : "for 2m after"));
  }
}

TEST_F(Ladder, HotSwitchWarmsTheBackupWhileTrainingRuns) {
  allow({});
  policy.sub_healthy_strategy = SubHealthyStrategy::hot_switch;
  start(3, 2);
  const auto before = pids();
  world().set_fault(1, 0, hot);
  ASSERT_TRUE(world().run_until([&] { return said("Warming"); }));
  const int step = training().step();
  ASSERT_TRUE(world().run_until([&] { return said("Pausing"); }));
  EXPECT_GT(training().step(), step + 10);
  expect_recovered_by("hotSwitch");
  EXPECT_THAT(pids(), ElementsAre(Ne(before[0]), Ne(before[1]), before[2], before[3]));
}

TEST_F(Ladder, HotSwitchWaitsForASpareWithoutStopping) {
  allow({});
  policy.sub_healthy_strategy = SubHealthyStrategy::hot_switch;
  start(3, 2);
  world().set_fault(3, 0, hot);
  world().run_for(6s);
  world().set_fault(2, 0, hot);
  world().run_for(2min);
  EXPECT_TRUE(said("NoSpare"));
  EXPECT_EQ(job().generation.number, 1);
  world().clear_faults(3);
  expect_recovered_by("hotSwitch");
}

TEST_F(Ladder, HotSwitchIsCalledOffWhenItsBackupDies) {
  allow({});
  policy.sub_healthy_strategy = SubHealthyStrategy::hot_switch;
  start(3, 2);
  world().set_fault(1, 0, hot);
  ASSERT_TRUE(world().run_until([&] { return said("Warming"); }));
  world().run_for(1s);
  world().kill_launchers(3);
  EXPECT_EQ(incident().outcome, IncidentOutcome::cancelled);
  EXPECT_EQ(job().generation.number, 1);
  expect_recovered_by("hotSwitch", false, 2);
}

TEST_F(Ladder, HotSwitchWithoutTheLibrarySavesAndResumesWarm) {
  policy.sub_healthy_strategy = SubHealthyStrategy::hot_switch;
  start(3, 2);
  world().set_fault(1, 0, hot);
  expect_recovered_by("hotSwitch");
  EXPECT_TRUE(said("SaveAndResume"));
  EXPECT_TRUE(rank(0)->is_warm);
}

}  // namespace

}  // namespace npuward::simulation
