#include "recovery/controller/orders.h"

#include <gmock/gmock.h>

#include "config/json.h"
#include "config/references.h"
#include "config/secret_text.h"

namespace npuward::controller {
namespace {

using testing::IsSupersetOf;

// A leader with `leader_npus`, and two workers with two each.
JobRecord running_job(Framework framework, int leader_npus) {
  JobRecord job{.uuid = "id",
                .spec = {.name = "job",
                         .framework = framework,
                         .roles = {{.name = framework == Framework::mindspore ? "Scheduler" : "Master",
                                    .npus = leader_npus},
                                   {.name = "Worker", .replicas = 2, .npus = 2}}}};
  Seat seat{.replicas = 3, .chips_in_all = leader_npus + 4};
  for (; seat.index < seat.replicas; ++seat.index) {
    InstanceRecord& instance = job.instances.emplace_back();
    instance.replica = seat.index;
    instance.directive = {.goal = Goal::train,
                          .seat = seat,
                          .generation = {.number = 1, .address = "host0", .command_port = 2222}};
    instance.site = {"host" + std::to_string(seat.index), {"ip4", "ip5"}, {"40", "50"}};
    for (int chip = 0; chip < role_of(job.spec, seat.index).npus; ++chip, ++seat.chips_before) {
      instance.chips.push_back({.logic_id = LogicId{chip}, .physical_id = PhysicalId{chip + 4}});
    }
  }
  return job;
}

Environment last_workers_variables(const JobRecord& job) {
  return order_for(job, job.instances.back()).launch.main.environment;
}

TEST(Orders, PyTorchGetsMindClustersVariables) {
  EXPECT_THAT(last_workers_variables(running_job(Framework::pytorch, 2)),
              IsSupersetOf(Environment{{"MASTER_ADDR", "host0"},
                                       {"MASTER_PORT", "2222"},
                                       {"WORLD_SIZE", "6"},
                                       {"LOCAL_WORLD_SIZE", "2"},
                                       {"RANK", "2"},
                                       {"LOCAL_RANK", "0,1"},
                                       {"ASCEND_VISIBLE_DEVICES", "Ascend910-4,Ascend910-5"},
                                       {"ASCEND_RT_VISIBLE_DEVICES", "0,1"},
                                       {"MINDX_TASK_ID", "id"},
                                       {"REPLICA_TYPE", "worker"}}));
}

TEST(Orders, AMindSporeSchedulerWithoutNpusTakesNoRank) {
  const JobRecord job = running_job(Framework::mindspore, 0);
  EXPECT_THAT(last_workers_variables(job), IsSupersetOf(Environment{{"MS_SCHED_HOST", "host0"},
                                                                    {"MS_WORKER_NUM", "4"},
                                                                    {"MS_NODE_RANK", "1"},
                                                                    {"MS_ROLE", "MS_WORKER"}}));
  EXPECT_THAT(order_for(job, job.instances.front()).launch.main.environment,
              IsSupersetOf(Environment{{"MS_ROLE", "MS_SCHED"}, {"NPU_POD", "false"}}));
}

TEST(Orders, MindSporeIsNotToldToWaitForASchedulerThatItLacks) {
  JobRecord job = running_job(Framework::mindspore, 2);
  job.spec.roles.front().name = "Worker";
  EXPECT_FALSE(last_workers_variables(job).contains("MS_ROLE"));
  EXPECT_FALSE(last_workers_variables(job).contains("MS_SCHED_HOST"));
  job.spec.roles.back().variables = {{"MS_SCHED_HOST", "elsewhere"}};
  EXPECT_EQ(last_workers_variables(job).at("MS_SCHED_HOST"), "elsewhere");
}

TEST(Orders, TensorFlowGetsItsOwnAddressToo) {
  EXPECT_THAT(
      last_workers_variables(running_job(Framework::tensorflow, 2)),
      IsSupersetOf(Environment{
          {"CM_CHIEF_IP", "host0"}, {"CM_WORKER_IP", "host2"}, {"CM_WORKER_SIZE", "6"}, {"CM_RANK", "2"}}));
}

TEST(Orders, ASuperPodJobsRankTableIsVersion12) {
  JobRecord job = running_job(Framework::pytorch, 2);
  job.spec.batch.rank_table = true;
  job.spec.topology.sp_block = 2;
  const Json table = Json::parse(order_for(job, job.instances.back()).launch.files.at(0).content);
  EXPECT_EQ(table["version"], "1.2");
  EXPECT_EQ(table["server_list"][2]["device"][1],
            Json::parse(R"({"device_id":"5","device_ip":"ip5","rank_id":"5","super_device_id":"50"})"));
  EXPECT_EQ(table["super_pod_list"][2],
            Json::parse(R"({"super_pod_id":"2","server_list":[{"server_id":"host2"}]})"));
  EXPECT_EQ(last_workers_variables(job).at("HCCL_LOGIC_SUPERPOD_ID"), "2");
}

TEST(Orders, TheRankTableLeavesOutWhatIsNotKnown) {
  JobRecord job = running_job(Framework::pytorch, 2);
  job.spec.batch.rank_table = true;
  job.spec.topology.sp_block = 2;
  job.instances.front().site = {"host0"};
  const Json table = Json::parse(order_for(job, job.instances.back()).launch.files.at(0).content);
  EXPECT_EQ(table["server_list"][0]["device"][0], Json::parse(R"({"device_id":"4","rank_id":"0"})"));
}

TEST(Orders, TheHostfileGivesNoSlotToALeaderWithoutNpus) {
  const JobRecord job = running_job(Framework::pytorch, 0);
  EXPECT_EQ(order_for(job, job.instances.front()).launch.files.at(0).content,
            "host1 slots=2\nhost2 slots=2\n");
}

TEST(Orders, AnAscendJobsFileChangesNoneOfOurVariables) {
  for (const Framework framework : {Framework::pytorch, Framework::mindspore, Framework::tensorflow}) {
    JobRecord job = running_job(framework, 2);
    const Environment ours = last_workers_variables(job);
    for (const auto& [name, value] : ours) job.spec.roles.back().variables.push_back({name, "theirs"});
    EXPECT_EQ(last_workers_variables(job), ours);
  }
}

TEST(Orders, AVolcanoJobKeepsItsOwnCountsAndLearnsItsPeers) {
  JobRecord job = running_job(Framework::pytorch, 2);
  job.spec.kind = JobKind::volcano_job;
  job.spec.roles.back().chip_model = "Ascend310P";
  job.spec.roles.back().variables = {{"WORLD_SIZE", "3"},
                                     {"MASTER_ADDR", "job-master-0.job"},
                                     {"INDEX", "", PodField::index},
                                     {"HOSTS", "Worker", PodField::hosts}};
  EXPECT_THAT(last_workers_variables(job),
              IsSupersetOf(Environment{{"WORLD_SIZE", "3"},
                                       {"MASTER_ADDR", "host0"},
                                       {"INDEX", "1"},
                                       {"HOSTS", "host1,host2"},
                                       {"ASCEND_VISIBLE_DEVICES", "Ascend310P-4,Ascend310P-5"}}));
}

TEST(Orders, ReferencesExpandAsInKubernetes) {
  EXPECT_EQ(expand_references("$(A) $(nproc) $$(A) $((1+2)) $A $(", {{"A", "x"}}),
            "x $(nproc) $(A) $((1+2)) $A $(");
}

TEST(Orders, TheShellsOwnPidSurvivesEitherSpelling) {
  EXPECT_EQ(expand_references("echo $$ $$$$ $$HOME $${HOME} log.$$", {}), "echo $$ $$ $HOME ${HOME} log.$$");
}

TEST(Orders, OverlappingSecretsAreBlankedWhole) {
  std::string text = "<abcdef>";
  blank_out(text, {"abcd", "cdef\n"});
  EXPECT_EQ(text, "<******>");
}

}  // namespace
}  // namespace npuward::controller
