#include <gmock/gmock.h>

#include "tests/unit/recovery/placement_cluster.h"

namespace npuward::controller {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

const Topology large_model{.tor_affinity = TorAffinity::large_model};

std::vector<int> nodes_of(const Result<std::vector<Grant>>& grants) {
  std::vector<int> numbers;
  EXPECT_TRUE(grants) << grants.error();
  for (const Grant& grant : grants.value_or(std::vector<Grant>())) numbers.push_back(std::stoi(grant.node));
  return numbers;
}

std::string why(const Result<std::vector<Grant>>& grants) { return grants ? "it fits" : grants.error(); }

// The physical ids that one replica gets on one node. Empty if it does not fit.
std::vector<int> chips_for(const std::string& layout, int chips, const std::vector<int>& taken, int npus) {
  PlacementCluster cluster;
  cluster.add(1, chips);
  cluster.occupy(1, taken);
  const auto grants = place(cluster.fleet, job_of(1, npus, {layout}), {0});
  std::vector<int> ids;
  if (!grants) return ids;
  for (const AssignedChip& chip : grants->front().chips) ids.push_back(static_cast<int>(chip.physical_id));
  std::ranges::sort(ids);
  return ids;
}

class Placement : public testing::Test, protected PlacementCluster {
 protected:
  auto run(JobRecord job) { return start(job); }
  void add_groups(const char* label, const std::vector<int>& sizes) {
    char name = 'a';
    for (const int size : sizes) add(size, 2, {{label, std::string(1, name++)}});
  }
};

TEST(Rings, AModuleKeepsPairsAndWholeRingsFree) {
  EXPECT_THAT(chips_for("module", 8, {4, 5, 6}, 1), ElementsAre(7));
  EXPECT_THAT(chips_for("module", 8, {0, 1, 4}, 1), ElementsAre(5));
  EXPECT_THAT(chips_for("module", 8, {0}, 2), ElementsAre(4, 5));
  EXPECT_THAT(chips_for("chip4-node8", 8, {4}, 2), ElementsAre(5, 6));
  EXPECT_THAT(chips_for("module", 8, {0, 7}, 4), IsEmpty());
  EXPECT_THAT(chips_for("chip4-node8", 8, {0, 7}, 5), ElementsAre(1, 2, 3, 4, 5));
}

TEST(Rings, ABoxUsesOneRingOrFacingPairs) {
  EXPECT_THAT(chips_for("chip8-node16", 16, {8, 9, 10}, 4), ElementsAre(11, 12, 13, 14));
  EXPECT_THAT(chips_for("chip8-node16", 16, {0, 15}, 8), IsEmpty());
  EXPECT_THAT(chips_for("chip8-node16", 16, {0, 9}, 10), ElementsAre(2, 3, 4, 5, 6, 10, 11, 12, 13, 14));
  EXPECT_THAT(chips_for("chip8-node16", 16, {0, 9}, 14), IsEmpty());
}

TEST(Rings, AnA3UsesWholePairsAndOneChipTakesABrokenPair) {
  EXPECT_THAT(chips_for("chip2-node16", 16, {0, 5}, 4), ElementsAre(2, 3, 6, 7));
  EXPECT_THAT(chips_for("chip2-node16", 16, {5}, 1), ElementsAre(4));
}

TEST_F(Placement, TheTightestNodeIsUsedFirst) {
  add(3, 8);
  occupy(2, {0, 1});
  occupy(3, {0, 1, 2, 3});
  EXPECT_THAT(nodes_of(run(job_of(2, 4))), ElementsAre(3, 2));
}

TEST_F(Placement, SubHealthyHardwareComesLastOrIsBarred) {
  add(2, 8);
  impair(1, 0, FaultLevel::sub_health);
  JobRecord careful = job_of(2, 4);
  careful.spec.policy.sub_healthy_strategy = SubHealthyStrategy::grace_exit;
  EXPECT_THAT(why(start(careful)), HasSubstr("1 of 2 fit, 1 SubHealthy"));
  const auto grants = run(job_of(2, 4, {"module"}));
  ASSERT_THAT(nodes_of(grants), ElementsAre(2, 1));
  for (const AssignedChip& chip : grants->back().chips) EXPECT_GE(chip.physical_id, PhysicalId{4});
}

TEST_F(Placement, ARefusalCountsTheNodesThatEachRuleBarred) {
  add(5, 8, {{"disk", "ssd"}});
  add(2, 8);
  occupy(1, {0, 7});
  occupy(2, {0, 1, 2, 3, 4});
  node(3).record.hold = Hold{HoldKind::cordon};
  node(4).record.hold = Hold{HoldKind::reserve};
  JobRecord job = job_of(2, 4, {"module"});
  job.spec.roles[0].node_selector = {{"disk", "ssd"}};
  EXPECT_EQ(
      why(start(job)),
      "2 node(s) with 4 free NPU(s): 1 of 7 fit, 2 not labelled disk=ssd, 1 held by an operator, "
      "1 reserved as spares, 1 whose free NPUs are in the wrong rings, 1 with too few free healthy NPUs");
}

TEST_F(Placement, ANodeWithNoTypeMatchesByItsNumberOfChips) {
  add(1, 8);
  add(1, 16, {{"accelerator-type", "module-a3-16"}});
  add(1, 16);
  JobRecord job = job_of(1, 8);
  job.spec.roles[0].node_selector = {{"accelerator-type", "module-910b-16"}};
  EXPECT_THAT(nodes_of(start(job)), ElementsAre(3));
}

TEST_F(Placement, ARoleLeavesAloneTheOnlyNodeThatAnotherCanUse) {
  add(2, 2);
  JobRecord job = job_of(1, 2);
  job.spec.roles.push_back({.npus = 1, .node_selector = {{"kubernetes.io/hostname", "1"}}});
  EXPECT_THAT(nodes_of(start(job)), ElementsAre(2, 1));
}

TEST_F(Placement, TheLabelsThatEveryClusterHasNeedNotBeSet) {
  add(2, 1, {{"host-arch", "huawei-arm"}});
  node(1).health.chips[0].name = "310P3";
  node(2).health.chips[0].name = "910B3";
  JobRecord job = job_of(1, 1);
  job.spec.roles[0].node_selector = {
      {"accelerator", "huawei-Ascend910"}, {"kubernetes.io/arch", "arm64"}, {"kubernetes.io/os", "linux"}};
  EXPECT_THAT(nodes_of(start(job)), ElementsAre(2));
}

TEST_F(Placement, AJobGetsTheModelOfChipThatItAsksFor) {
  add(2, 1);
  node(1).health.chips[0].name = "310P3";
  node(2).health.chips[0].name = "Ascend910";
  JobRecord job = job_of(2, 1);
  job.spec.roles[0].chip_model = "Ascend910";
  EXPECT_THAT(why(start(job)), HasSubstr("1 of 2 fit, 1 with another model of NPU"));
}

TEST_F(Placement, ANodeMustMeetOneWholeTermOfTheAffinity) {
  for (const char* rack : {"1", "2", "3"}) add(1, 2, {{"rack", rack}});
  add(1, 2);
  const auto nodes_with = [&](int count, const std::vector<NodeTerm>& affinity) {
    JobRecord job = job_of(count + 1, 2);
    job.spec.roles[0].node_affinity = affinity;
    std::vector<int> replicas(count + 1);
    std::iota(replicas.begin(), replicas.end(), 0);
    EXPECT_THAT(why(place(fleet, job, replicas)), HasSubstr("outside its nodeAffinity"));
    replicas.pop_back();
    return nodes_of(place(fleet, job, replicas));
  };
  EXPECT_THAT(nodes_with(2, {{{"rack", LabelTest::not_in, {"1", "3"}}}}), ElementsAre(2, 4));
  EXPECT_THAT(nodes_with(1, {{{"rack", LabelTest::greater, {"1"}}, {"rack", LabelTest::less, {"3"}}}}),
              ElementsAre(2));
  EXPECT_THAT(
      nodes_with(2, {{{"rack", LabelTest::does_not_exist}}, {{host_name_label, LabelTest::in, {"3"}}}}),
      ElementsAre(3, 4));
}

TEST_F(Placement, ALeaderWithoutNpusSharesAWorkersNodeUnlessKeptApart) {
  add(2, 2);
  JobRecord job = job_of(2, 2, {.keeps_replicas_apart = true});
  job.spec.roles.insert(job.spec.roles.begin(), {.name = "Scheduler"});
  EXPECT_THAT(why(start(job)), HasSubstr("its roles need 3 different nodes"));
  job.spec.topology.keeps_replicas_apart = false;
  EXPECT_THAT(nodes_of(start(job)), ElementsAre(1, 1, 2));
  lose(job, 0);
  EXPECT_THAT(nodes_of(acquire(job, {0})), ElementsAre(2));
}

TEST_F(Placement, TheNodeOfTheLatestIncidentComesAfterItsEquals) {
  add(2, 2);
  JobRecord job = job_of(1, 2);
  job.incident = Incident{.node = "1"};
  EXPECT_THAT(nodes_of(start(job)), ElementsAre(2));
  EXPECT_THAT(nodes_of(acquire(job, {0}, Duty::backup)), ElementsAre(1));
}

TEST_F(Placement, AJobHasOneArchitecture) {
  add(1, 2, {{"host-arch", "huawei-x86"}});
  add(2, 2, {{"host-arch", "huawei-arm"}});
  EXPECT_THAT(why(run(job_of(3, 2))), HasSubstr("3 of 3 fit; but no one architecture has that many"));
  JobRecord job = job_of(2, 2);
  EXPECT_THAT(nodes_of(start(job)), ElementsAre(2, 3));
  lose(job, 0);
  EXPECT_THAT(why(acquire(job, {0})), HasSubstr("1 of another architecture"));
}

TEST_F(Placement, ReservedNodesAreTheLastResortOfAJobThatHasRun) {
  add(3, 2);
  node(1).record.hold = Hold{HoldKind::reserve};
  JobRecord job = job_of(1, 2);
  EXPECT_THAT(nodes_of(start(job)), ElementsAre(2));
  job.generation.number = 1;
  lose(job, 0);
  EXPECT_THAT(nodes_of(start(job)), ElementsAre(3));
  EXPECT_THAT(why(acquire(job, {0}, Duty::standby)), HasSubstr("1 reserved as spares"));
  EXPECT_THAT(nodes_of(acquire(job, {0}, Duty::backup)), ElementsAre(1));
}

TEST_F(Placement, TopologyRulesAreOffWhereNoNodeHasTheirLabels) {
  add(3, 2);
  EXPECT_THAT(nodes_of(run(job_of(3, 2, {.sp_block = 6, .tor_affinity = TorAffinity::large_model}))),
              ElementsAre(1, 2, 3));
}

TEST_F(Placement, ABlockTakesTheFullestSuperPodThatKeepsItsReserve) {
  add_groups(super_pod_label, {2, 6, 4});
  EXPECT_THAT(nodes_of(place(fleet, job_of(2, 2, {.sp_block = 4}), {0, 1})), ElementsAre(9, 10));
  EXPECT_THAT(nodes_of(run(job_of(2, 2, {.sp_block = 4, .prefers_idlest_super_pod = true}))),
              ElementsAre(3, 4));
}

TEST_F(Placement, ASuperPodLayoutMakesTheWholeJobOneBlock) {
  add_groups(super_pod_label, {3, 3});
  add(4, 2);
  EXPECT_THAT(
      why(run(job_of(4, 2, {"chip2-node16-sp"}))),
      HasSubstr("4 with no npuward.io/super-pod label; but the SuperPoDs have room for only 0 of them "
                "in blocks of 4"));
  EXPECT_THAT(nodes_of(run(job_of(4, 2, {"chip2-node16-sp", 4}))), ElementsAre(1, 2, 4, 5));
}

TEST_F(Placement, AFailedNodeIsReplacedWithinItsSuperPod) {
  add_groups(super_pod_label, {2, 3});
  JobRecord job = job_of(4, 2, {.sp_block = 4});
  ASSERT_THAT(nodes_of(start(job)), ElementsAre(1, 2, 3, 4));
  ASSERT_THAT(nodes_of(acquire(job, {3}, Duty::standby)), ElementsAre(5));
  EXPECT_TRUE(may_serve(fleet, job, job.instances.back(), 2));
  EXPECT_FALSE(may_serve(fleet, job, job.instances.back(), 1));
  add(2, 2, {{super_pod_label, "c"}});
  lose(job, 0);
  EXPECT_THAT(why(acquire(job, {0})), HasSubstr("2 outside the replica's SuperPoD"));
  lose(job, 1);
  EXPECT_THAT(nodes_of(acquire(job, {0, 1})), ElementsAre(6, 7));
}

TEST_F(Placement, ASmallLargeModelJobStaysUnderTheTightestLeaf) {
  add_groups(leaf_label, {1, 4, 3, 2});
  JobRecord job = job_of(3, 2, large_model);
  EXPECT_THAT(nodes_of(start(job)), ElementsAre(6, 7, 8));
  lose(job, 1);
  EXPECT_THAT(why(acquire(job, {1})), HasSubstr("7 not under the job's leaf switches"));
  EXPECT_THAT(nodes_of(run(job_of(3, 2, large_model, "second"))), ElementsAre(2, 3, 4));
  EXPECT_THAT(why(run(job_of(3, 2, large_model, "third"))),
              HasSubstr("no leaf switch has room for them all"));
}

TEST_F(Placement, ALargeModelJobFillsTheEmptiestLeavesThatNoOtherCrosses) {
  add_groups(leaf_label, {2, 4, 3, 1});
  JobRecord job = job_of(5, 2, large_model);
  EXPECT_THAT(nodes_of(start(job)), ElementsAre(3, 4, 5, 6, 7));
  EXPECT_THAT(why(run(job_of(4, 2, large_model, "second"))),
              HasSubstr("2 of those are under leaf switches that another job crosses"));
  lose(job, 4);
  EXPECT_THAT(nodes_of(acquire(job, {4})), ElementsAre(8));
  EXPECT_THAT(nodes_of(run(job_of(4, 2, {.tor_affinity = TorAffinity::normal}, "third"))),
              ElementsAre(1, 2, 10, 9));
}

TEST_F(Placement, ANormalJobSharesLeavesWithItsLikeBeforeALargeModel) {
  add_groups(leaf_label, {4, 4, 3, 3});
  const Topology normal{.tor_affinity = TorAffinity::normal};
  ASSERT_THAT(nodes_of(run(job_of(5, 2, large_model))), ElementsAre(1, 2, 3, 4, 5));
  ASSERT_THAT(nodes_of(run(job_of(4, 2, normal, "second"))), ElementsAre(9, 10, 11, 12));
  EXPECT_THAT(nodes_of(run(job_of(4, 2, normal, "third"))), ElementsAre(13, 14, 6, 7));
}

TEST_F(Placement, CouldEverFitIgnoresClaimsButNotRules) {
  add_groups(leaf_label, {2, 2});
  JobRecord running = job_of(4, 2, large_model, "running");
  ASSERT_TRUE(start(running));
  EXPECT_TRUE(could_ever_fit(fleet, running));
  EXPECT_TRUE(could_ever_fit(fleet, job_of(4, 2, large_model)));
  EXPECT_FALSE(could_ever_fit(fleet, job_of(3, 2, large_model)));
  EXPECT_FALSE(could_ever_fit(fleet, job_of(5, 2)));
  EXPECT_FALSE(could_ever_fit(fleet, job_of(1, 4)));
}

}  // namespace
}  // namespace npuward::controller
