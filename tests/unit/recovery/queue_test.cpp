// Who is placed first, and what a project allows.

#include "tests/unit/recovery/scenario.h"

namespace npuward::simulation {
namespace {

using testing::HasSubstr;

class Queue : public Scenario {
 protected:
  void submit(const std::string& name, int replicas, const BatchOptions& batch = {}) {
    world().submit({.name = name,
                    .roles = {{.replicas = replicas, .npus = 2, .command = {"train"}}},
                    .policy = policy,
                    .batch = batch},
                   script);
    world().run_for(1s);
  }
  bool has_started(const std::string& name) { return world().record(name).generation.number > 0; }
  void end(const std::string& name) {
    ask(CancelJob{{"default", name}, true});
    world().run_for(5s);
  }
  bool refuses(const Request& request, const std::string& user) {
    const auto reply = world().ask(request, {.name = user, .access = Access::user});
    EXPECT_TRUE(world().run_until([&] { return reply->has_value(); }));
    return std::holds_alternative<Refused>(reply->value_or(Done{}));
  }
};

TEST_F(Queue, AHigherPriorityGangHoldsBackLowerJobsOfItsQueueOnly) {
  start(3, 1);
  submit("urgent", 3, {.priority = 9});
  submit("routine", 1);
  EXPECT_THAT(world().record("routine").waits_for, HasSubstr("job urgent, which comes first"));
  submit("elsewhere", 1, {.queue = "other"});
  EXPECT_TRUE(has_started("elsewhere"));
  end("elsewhere");
  end("job");
  EXPECT_TRUE(has_started("urgent"));
  EXPECT_FALSE(has_started("routine"));
  end("urgent");
  EXPECT_TRUE(has_started("routine"));
}

TEST_F(Queue, AJobThatCouldNeverFitHoldsNothingBack) {
  start(2, 1);
  submit("huge", 9, {.priority = 9});
  submit("routine", 1);
  EXPECT_TRUE(has_started("routine"));
}

TEST_F(Queue, ARecoveringJobComesBeforeNewOnes) {
  start(3, 2);
  submit("neighbour", 1);
  submit("newcomer", 1, {.priority = 9});
  world().set_fault(1, 0, broken);
  ASSERT_TRUE(world().run_until([&] { return said("Waiting"); }));
  world().run_for(10s);
  EXPECT_FALSE(has_started("newcomer"));
  end("neighbour");
  EXPECT_EQ(incident().outcome, IncidentOutcome::recovered);
}

TEST_F(Queue, AQuotaHoldsAJobUntilThereIsRoomAndOutlastsARestart) {
  start(4, 1);
  ask(EditProject{.name = "default", .quota = 3});
  world().stop_controller();
  world().start_controller();
  world().run_for(2s);
  submit("second", 1);
  EXPECT_THAT(world().record("second").waits_for, HasSubstr("uses 2 of its 3"));
  end("job");
  EXPECT_TRUE(has_started("second"));
}

TEST_F(Queue, AFullQuotaDoesNotKeepAJobOnASickNode) {
  policy.sub_healthy_strategy = SubHealthyStrategy::hot_switch;
  start(2, 1);
  ask(EditProject{.name = "default", .quota = 2});
  world().set_fault(1, 0, hot);
  EXPECT_EQ(incident().outcome, IncidentOutcome::recovered);
}

TEST_F(Queue, OnlyMembersSubmitToAProjectThatHasAnyAndTheyShareItsJobs) {
  start(1, 1);
  ask(EditProject{.name = "default", .add_members = {"member"}});
  JobSpec another = job().spec;
  another.name = "another";
  EXPECT_TRUE(refuses(SubmitJob{another}, "stranger"));
  EXPECT_TRUE(refuses(SetSecret{"default", "hub", {{"token", "x"}}}, "stranger"));
  EXPECT_TRUE(refuses(EditProject{.name = "default", .quota = 99}, "member"));
  EXPECT_FALSE(refuses(CancelJob{{"default", "job"}}, "member"));
}

TEST_F(Queue, ElasticTrainingDoesNotShrinkBelowMinAvailable) {
  allow({Rung::recover, Rung::elastic_training});
  start(4, 1);
  submit("elastic", 3, {.min_available = 2});
  world().run_for(10s);
  for (const int node : {2, 3}) {
    world().set_fault(node, 0, broken);
    world().run_for(20s);
  }
  EXPECT_EQ(world().record("elastic").pods.size(), 2);
  EXPECT_EQ(world().record("elastic").phase, controller::Phase::regrouping);
}

}  // namespace
}  // namespace npuward::simulation
