#include "recovery/kube/guests.h"
#include "recovery/kube/node_marks.h"
#include "tests/unit/recovery/kube_cluster.h"

namespace npuward::kube {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr FaultLevel degraded = FaultLevel::sub_health;

// The API, kubelet and the agents, as far as a test lets them go.
class GuestTest : public WithFleet {
 protected:
  Pod& add_pod(const std::string& name, const std::string& node, const std::string& chips = "Ascend910-4",
               const std::string& job = "job") {
    Pod& pod = pods[name] = {.metadata = {name, "ns", name + "-uid"}};
    pod.metadata.owner_references = {{"mindxdl.gitee.com/v1", "AscendJob", job, job, true}};
    if (!chips.empty()) pod.metadata.annotations["huawei.com/AscendReal"] = chips;
    pod.spec = {node, 60, {{"ascend", {{{"huawei.com/Ascend910", "1"}}}}}};
    return pod;
  }

  void run_for(Duration time) {
    for (const Time end = now + time; now < end; now += 250ms) {
      for (const auto& [name, pod] : pods) cluster.set_pod("ns/" + name, &pod);
      for (GuestAction& action : guests->decide(now))
        std::visit([this](auto& each) { perform(each); }, action);
    }
  }

  void perform(const KeepEviction& keep) {
    if (!keep.eviction) return static_cast<void>(stored.erase(keep.guest));
    if (can_store) stored[keep.guest] = *keep.eviction;
    guests->kept(now, keep.guest, can_store);
  }
  void perform(const ReadOwner& read) {
    guests->owner_read(now, read.uid, Metadata{.uid = read.uid, .labels = labels}, true);
  }
  void perform(const OrderStop& stop) {
    told.insert(stop.order.uid);
    const bool has_saved = savers.contains(stop.order.uid);
    guests->pod_reported(stop.node, {stop.order.uid,
                                     has_saved ? PodProgress::ranks_ended : PodProgress::saving,
                                     {{.outcome = has_saved ? SaveOutcome::saved : SaveOutcome::killed}}});
  }
  void perform(const EvictPod& evict) {
    const bool is_forced = evict.manner == EvictPod::Manner::force;
    const bool is_refused = budget_forbids && !is_forced;
    guests->eviction_answered(now, evict, is_refused ? Response{429, "", "a budget"} : Response{201});
    if (is_refused || evict.manner == EvictPod::Manner::dry_run) return;
    removed.push_back((is_forced ? "force " : "") + evict.pod.name +
                      (evict.grace ? ' ' + std::to_string(*evict.grace / 1s) : ""));
    pods.at(evict.pod.name).metadata.deletion_timestamp = "now";
    if (pods_linger && !is_forced) return;
    pods.erase(evict.pod.name);
    cluster.set_pod("ns/" + evict.pod.name, nullptr);
  }
  void perform(const Announce& announce) {
    reasons.push_back(announce.event.reason);
    messages += announce.event.message + '\n';
  }
  void take_over() { guests.emplace(fleet, cluster, 900s, stored); }

  ClusterState cluster;
  std::map<std::string, Pod> pods;
  std::map<std::string, Eviction> stored;
  std::optional<Guests> guests{std::in_place, fleet, cluster, 900s, stored};
  Strings labels{{"fault-scheduling", "grace"}, {"subHealthyStrategy", "graceExit"}};
  bool can_store = true;
  bool budget_forbids = false;
  bool pods_linger = false;
  std::set<std::string> savers{"a-uid", "b-uid"};
  std::set<std::string> told;
  std::vector<std::string> removed;
  std::vector<std::string> reasons;
  std::string messages;
};

TEST_F(GuestTest, GraceExitEvictsTheWholeJobOnceEveryRankHasSavedAndSurvivesATakeover) {
  add_pod("a", "n1");
  add_pod("b", "n2");
  add_pod("neighbour", "n1", "Ascend910-0,Ascend910-5", "other");
  savers = {"a-uid"};
  report("n1", degraded);
  run_for(20s);
  EXPECT_THAT(told, ElementsAre("a-uid", "b-uid"));
  EXPECT_THAT(removed, IsEmpty());
  take_over();
  report("n1");
  savers.insert("b-uid");
  run_for(5s);
  EXPECT_THAT(removed, ElementsAre("a 1", "b 1"));
  EXPECT_THAT(reasons, ElementsAre("Detected", "Saved", "Evicted"));
  run_for(61min);
  EXPECT_THAT(stored, IsEmpty());
}

TEST_F(GuestTest, PodReschedulingTakesOnlyTheFaultyPodUnlessItIsRankZero) {
  labels["pod-rescheduling"] = "on";
  add_pod("a", "n1");
  add_pod("b", "n2").metadata.annotations["hccl/rankIndex"] = "0";
  add_pod("c", "n3");
  report("n1", degraded);
  run_for(5s);
  EXPECT_THAT(removed, ElementsAre("a 1"));
  report("n2", degraded);
  run_for(70s);
  EXPECT_THAT(removed, ElementsAre("a 1", "b 1", "c 1"));
  EXPECT_THAT(messages, HasSubstr("1 rank did not save; rank 0 on n3 ran out of time"));
}

TEST_F(GuestTest, ForceExitAndForcedSchedulingWaitForNoSave) {
  labels["subHealthyStrategy"] = "forceExit";
  add_pod("a", "n1");
  report("n1", degraded);
  run_for(5s);
  labels = {{"fault-scheduling", "force"}};
  add_pod("b", "n2", "Ascend910-4", "second");
  report("n2", FaultLevel::separate_npu);
  run_for(5s);
  EXPECT_THAT(removed, ElementsAre("a 0", "b 0"));
  EXPECT_THAT(told, IsEmpty());
}

TEST_F(GuestTest, WhatIsLeftAloneIsExplainedOnce) {
  const std::vector<std::pair<Strings, std::string>> cases{
      {{}, "fault-scheduling: off"},
      {{{"fault-scheduling", "grace"}}, "subHealthyStrategy: ignore"},
      {{{"fault-scheduling", "grace"}, {"subHealthyStrategy", "hotSwitch"}}, "needs pods that npuward makes"},
      {{{"fault-scheduling", "grace"}, {"subHealthyStrategy", "graceExti"}}, "did you mean"}};
  add_pod("a", "n1");
  report("n1", degraded);
  for (const auto& [given, explanation] : cases) {
    labels = given;
    run_for(40s);
    EXPECT_THAT(messages, HasSubstr(explanation));
  }
  EXPECT_EQ(reasons, std::vector<std::string>(cases.size(), "LeftAlone"));
  EXPECT_THAT(removed, IsEmpty());
}

TEST_F(GuestTest, APodIsEvictedOnlyIfItSurelyHasTheChipAndWouldBeMadeAgain) {
  add_pod("unannotated", "n1", "", "one");
  add_pod("bare", "n1").metadata.owner_references.clear();
  add_pod("ours", "n1", "Ascend910-4", "two").metadata.labels[instance_label] = "x";
  add_pod("ended", "n1", "Ascend910-4", "three").status.phase = "Failed";
  add_pod("a", "n1", "", "four").spec.containers[0].resources.limits["huawei.com/Ascend910"] = "4";
  add_pod("b", "n1", "", "five").metadata.annotations["huawei.com/Ascend910"] = "Ascend910-4";
  report("n1", degraded);
  run_for(5s);
  EXPECT_THAT(removed, testing::UnorderedElementsAre("a 1", "b 1"));
  EXPECT_THAT(messages, HasSubstr("no annotation says which chips the pod unannotated has"));
}

TEST_F(GuestTest, UnknownObserveModeAndAnUnstoredDecisionTouchNothing) {
  add_pod("a", "n1");
  fleet.lose_contact(report("n1", degraded), "silent");
  run_for(5s);
  fleet.set_observing(true);
  report("n1", degraded);
  run_for(5s);
  fleet.set_observing(false);
  can_store = false;
  run_for(5s);
  EXPECT_THAT(reasons, ElementsAre("Observed"));
  EXPECT_TRUE(told.empty() && removed.empty());
  can_store = true;
  run_for(5s);
  EXPECT_THAT(removed, ElementsAre("a 1"));
}

TEST_F(GuestTest, TheBreakerHoldsAFleetWideSymptomUntilItIsResumed) {
  labels["subHealthyStrategy"] = "forceExit";
  for (const char* name : {"n1", "n2", "n3", "n4", "n5"}) {
    add_pod(name, name, "Ascend910-4", name);
    report(name, degraded);
  }
  run_for(5s);
  EXPECT_EQ(removed.size(), 3);
  EXPECT_THAT(reasons, Contains("HeldByBreaker").Times(2));
  fleet.breaker.resume({"n4", "n5"});
  run_for(5s);
  EXPECT_EQ(removed.size(), 5);
}

TEST_F(GuestTest, TheTaintComesFirst) {
  Node object{.metadata = {.name = "n1"}};
  cluster.set_node("n1", &object);
  add_pod("a", "n1");
  report("n1", degraded);
  run_for(5s);
  EXPECT_THAT(told, IsEmpty());
  object.spec.taints.push_back({taint_key});
  cluster.set_node("n1", &object);
  run_for(3s);
  EXPECT_THAT(removed, ElementsAre("a 1"));
}

TEST_F(GuestTest, ADisruptionBudgetKeepsTrainingGoingUntilGraceOverTime) {
  budget_forbids = true;
  add_pod("a", "n1");
  report("n1", degraded);
  run_for(20s);
  report("n1");
  run_for(1s);
  EXPECT_THAT(reasons, ElementsAre("Detected", "EvictionRefused", "Cancelled"));
  report("n1", degraded);
  run_for(899s);
  EXPECT_THAT(told, IsEmpty());
  run_for(5s);
  EXPECT_THAT(told, ElementsAre("a-uid"));
  EXPECT_THAT(removed, ElementsAre("force a 0"));
}

TEST_F(GuestTest, APodOnASilentNodeGetsItsOwnGraceAndIsNeverForced) {
  pods_linger = true;
  add_pod("a", "n1");
  add_pod("b", "n2");
  fleet.lose_contact(report("n2"), "silent");
  report("n1", degraded);
  run_for(59s);
  EXPECT_THAT(removed, IsEmpty());
  run_for(20min);
  EXPECT_THAT(removed, ElementsAre("a 1", "b", "force a 0"));
  EXPECT_EQ(reasons.back(), "EvictionFailed");
}

TEST_F(GuestTest, APodThatComesBackToTheSameChipIsEvictedEverLessOften) {
  report("n1", degraded);
  for (int second = 0; second < 600; ++second) {
    if (!pods.contains("a")) add_pod("a", "n1").metadata.uid = *savers.insert(std::to_string(second)).first;
    run_for(1s);
  }
  EXPECT_EQ(removed.size(), 6);
}

TEST_F(GuestTest, ASecondFaultJoinsTheIncident) {
  labels["pod-rescheduling"] = "on";
  savers.clear();
  add_pod("a", "n1");
  add_pod("b", "n2");
  report("n1", degraded);
  run_for(50s);
  report("n2", degraded);
  run_for(50s);
  EXPECT_THAT(removed, IsEmpty());
  run_for(15s);
  EXPECT_THAT(reasons, ElementsAre("Detected", "Detected", "NotSaved", "Evicted"));
  EXPECT_EQ(stored.at("job").incident.number, 1);
}

}  // namespace
}  // namespace npuward::kube
