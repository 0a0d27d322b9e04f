#include <csignal>

#include "tests/unit/config/job_texts.h"

namespace npuward {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr std::string_view volcano_job = R"(kind: ConfigMap
metadata:
  name: rings-config-gpt
  labels: {ring-controller.atlas: ascend-910b}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: gpt
  labels: {ring-controller.atlas: ascend-910b}
spec:
  minAvailable: 3
  queue: night
  policies:
    - {event: PodEvicted, action: RestartJob}
  tasks:
    - name: workers
      replicas: 2
      template: &pod
        metadata:
          labels: {fault-scheduling: force}
        spec:
          restartPolicy: Never
          containers:
            - name: main
              command: [train]
              env:
                - {name: RANK_TABLE_FILE, value: /user/serverid/devindex/config/hccl.json}
                - {name: framework, value: MindSpore}
              resources: {limits: {huawei.com/Ascend910: 8}}
    - name: master
      template: *pod
)";

std::string with(std::string_view from, std::string_view to) { return replaced(volcano_job, from, to); }

TEST(VolcanoJob, ReadsTasksAsRolesAndLabelsOnThePod) {
  const auto [spec, names_project, warnings, obstacle] = read(volcano_job);
  EXPECT_EQ(spec.kind, JobKind::volcano_job);
  EXPECT_EQ(spec.framework, Framework::mindspore);
  EXPECT_EQ(spec.roles.at(0).name, "master");
  EXPECT_EQ(npu_count(spec), 24);
  EXPECT_EQ(spec.policy, (JobPolicy{.fault_scheduling = FaultScheduling::force,
                                    .backoff_limit = 3,
                                    .all_workers_must_succeed = true}));
  EXPECT_EQ(spec.batch, (BatchOptions{.queue = "night", .rank_table = true}));
  EXPECT_THAT(spec.roles.at(0).variables, ElementsAre(Variable{"framework", "MindSpore"}));
  EXPECT_THAT(warnings, IsEmpty());
}

TEST(VolcanoJob, PoliciesDecideWhatAFailureLeadsTo) {
  const auto restart_policy = [](const std::string& text) {
    return read(text).spec.roles.at(1).restart_policy;
  };
  const std::string restarting = with("PodEvicted", "PodFailed");
  EXPECT_EQ(restart_policy(std::string(volcano_job)), RestartPolicy::never);
  EXPECT_EQ(restart_policy(restarting), RestartPolicy::on_failure);
  EXPECT_EQ(restart_policy(with("event: PodEvicted", "events: [PodEvicted, '*']")),
            RestartPolicy::on_failure);
  EXPECT_EQ(restart_policy(replaced(restarting, "RestartJob", "Ignore")), RestartPolicy::never);
  EXPECT_EQ(
      restart_policy(replaced(restarting, "replicas: 2", "policies: [{event: PodFailed, action: Ignore}]")),
      RestartPolicy::never);
  EXPECT_EQ(restart_policy(with("Never", "OnFailure")), RestartPolicy::on_failure);
  EXPECT_EQ(read(with("queue: night", "maxRetry: 0")).spec.policy.backoff_limit, 3);
  EXPECT_EQ(read(with("queue: night", "maxRetry: 9")).spec.policy.backoff_limit, 9);
  EXPECT_THAT(read(with("RestartJob", "AbortJob")).warnings, ElementsAre(HasSubstr("PodEvicted/AbortJob")));
  EXPECT_THAT(error_of(with("PodEvicted", "PodEvictd")), HasSubstr(":15: spec.policies[0].event"));
}

TEST(VolcanoJob, TheRankTableNeedsItsLabelAndItsConfigMap) {
  EXPECT_FALSE(read(with("rings-config-gpt", "other")).spec.batch.rank_table);
  const JobFile unlabelled =
      read(with("  name: gpt\n  labels: {ring-controller.atlas: ascend-910b}", "  name: gpt"));
  EXPECT_FALSE(unlabelled.spec.batch.rank_table);
  EXPECT_THAT(unlabelled.warnings, Contains(HasSubstr("no hccl.json is written")));
  EXPECT_THAT(read(with("910b}\n---", "910}\n---")).warnings,
              ElementsAre(HasSubstr("line 4: the ConfigMap rings-config-gpt should have")));
}

TEST(VolcanoJob, AVolumeNamedRanktableIsEnoughForTheTable) {
  const std::string mounted = replaced(
      with("  name: gpt\n  labels: {ring-controller.atlas: ascend-910b}", "  name: gpt"), "command: [train]",
      "command: [train]\n              volumeMounts: [{mountPath: /user/serverid/devindex/config}]");
  EXPECT_FALSE(read(mounted).spec.batch.rank_table);
  EXPECT_TRUE(
      read(replaced(mounted, "restartPolicy: Never", "volumes: [{name: ranktable}]")).spec.batch.rank_table);
}

TEST(VolcanoJob, OnlyTheTaskWithThePolicyCompletesTheJob) {
  const JobSpec spec =
      read(
          with("name: master", "name: master\n      policies: [{event: TaskCompleted, action: CompleteJob}]"))
          .spec;
  EXPECT_TRUE(spec.roles.at(0).completes_job);
  EXPECT_FALSE(spec.roles.at(1).completes_job);
  EXPECT_TRUE(spec.policy.all_workers_must_succeed);
}

TEST(VolcanoJob, PluginsGiveTheirVariablesOrAreNamed) {
  const JobFile file = read(with("queue: night", "plugins: {ssh: [], env: [], pytorch: [--port=1]}"));
  EXPECT_THAT(file.spec.roles.at(1).variables,
              testing::IsSupersetOf({Variable{"VC_TASK_INDEX", "", PodField::index},
                                     Variable{"WORLD_SIZE", "3"}, Variable{"VC_WORKERS_NUM", "2"},
                                     Variable{"VC_MASTER_HOSTS", "master", PodField::hosts}}));
  EXPECT_THAT(file.warnings, ElementsAre("these have no effect: plugin ssh"));
}

TEST(VolcanoJob, AVariableThatIsReplacedIsNamed) {
  EXPECT_THAT(read(with("name: RANK_TABLE_FILE", "name: ASCEND_RT_VISIBLE_DEVICES")).warnings,
              ElementsAre("the file's ASCEND_RT_VISIBLE_DEVICES has no effect: npuward sets it"));
  EXPECT_THAT(read(with("name: RANK_TABLE_FILE", "name: MS_WORKER_NUM")).warnings, IsEmpty());
}

TEST(VolcanoJob, FieldsThatVolcanoAddsToAPodCanBeNamed) {
  const auto variable = [](const std::string& path) {
    return read(with("value: MindSpore", "valueFrom: {fieldRef: {fieldPath: \"" + path + "\"}}"))
        .spec.roles.at(0)
        .variables.at(0);
  };
  EXPECT_EQ(variable("metadata.uid").field, PodField::uid);
  EXPECT_EQ(variable("metadata.annotations['volcano.sh/task-index']").field, PodField::index);
  EXPECT_EQ(variable("metadata.labels['volcano.sh/job-name']").value, "gpt");
}

TEST(VolcanoJob, MindClustersOwnKeysAreNotTakenForSlips) {
  EXPECT_THAT(read(with("fault-scheduling: force", "ra-block: 8, podAffinity: soft")).warnings,
              ElementsAre("these have no effect: ra-block, podAffinity"));
}

TEST(VolcanoJob, ANoBreakSpaceIsNamed) {
  EXPECT_THAT(error_of(with("kind: Job", "kind:\u00A0Job")), HasSubstr("no-break spaces"));
}

TEST(StopSignal, ComesFromTheContainerOrAnAnnotation) {
  const std::string text = with("name: main", "lifecycle: {stopSignal: SIGUSR1}");
  EXPECT_EQ(read(text).spec.policy.stop_signal, SIGUSR1);
  EXPECT_THAT(read(text).warnings, IsEmpty());
  EXPECT_EQ(read(with("fault-scheduling: force", "npuward.io/stop-signal: usr2")).spec.policy.stop_signal,
            SIGUSR2);
  EXPECT_THAT(error_of(replaced(text, "fault-scheduling: force", "npuward.io/stop-signal: usr2")),
              HasSubstr("one stop signal"));
  EXPECT_THAT(error_of(replaced(text, "SIGUSR1", "SIGKILL")), HasSubstr("is not one of SIGTERM"));
}

TEST(Affinity, RequiredRulesAreReadAndWishesNamed) {
  const std::string text = with("restartPolicy: Never", R"(nodeName: n1
          affinity:
            podAffinity: {}
            podAntiAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                - labelSelector: {matchExpressions: [{key: job-name, operator: In, values: [gpt]}]}
                  topologyKey: kubernetes.io/hostname
            nodeAffinity:
              preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1}]
              requiredDuringSchedulingIgnoredDuringExecution:
                nodeSelectorTerms:
                  - matchExpressions: [{key: rack, operator: NotIn, values: [1, 2]}])");
  const JobFile file = read(text);
  const Role& role = file.spec.roles.at(0);
  EXPECT_EQ(role.node_selector.at(host_name_label), "n1");
  EXPECT_THAT(role.node_affinity, ElementsAre(NodeTerm{{"rack", LabelTest::not_in, {"1", "2"}}}));
  EXPECT_TRUE(file.spec.topology.keeps_replicas_apart);
  EXPECT_THAT(file.warnings, ElementsAre("these have no effect: preferred nodeAffinity, podAffinity"));
  EXPECT_THAT(read(replaced(text, "[gpt]", "[other]")).warnings,
              Contains(HasSubstr("only keeps this job's own")));
  EXPECT_THAT(error_of(replaced(text, "NotIn", "NotInn")), HasSubstr("did you mean \"NotIn\""));
}

TEST(VolcanoJob, TheResourceNamesTheModelOfChip) {
  EXPECT_EQ(read(with("Ascend910: 8", "Ascend310P: 8")).spec.roles.at(0).chip_model, "Ascend310P");
  EXPECT_EQ(npu_count(read(with("Ascend910: 8", "Ascend910B4-1: 8")).spec), 24);
  EXPECT_EQ(read(with("Ascend910: 8", "npu: 8")).spec.roles.at(0).chip_model, "");
  EXPECT_THAT(error_of(with("gpt\n  labels: {",
                            "gpt\n  labels: {huawei.com/scheduler.softShareDev.aicoreQuota: 50, ")),
              HasSubstr("cannot share a chip"));
}

TEST(VolcanoJob, ANewSchedulePolicyIsOnlyAWarning) {
  EXPECT_THAT(read(with("fault-scheduling: force", "huawei.com/schedule_policy: multilevel")).warnings,
              ElementsAre(HasSubstr("not a known layout")));
}

constexpr std::string_view deployment = R"(kind: Deployment
metadata: {name: serve}
spec:
  replicas: 2
  selector: {matchLabels: {a: b}}
  template: {spec: {containers: [{name: tf, args: [serve, now]}]}}
)";

TEST(Deployment, AlwaysRestarts) {
  const JobFile file = read(deployment);
  EXPECT_EQ(file.spec.kind, JobKind::deployment);
  EXPECT_EQ(file.spec.framework, Framework::tensorflow);
  EXPECT_THAT(file.spec.roles, ElementsAre(Role{.name = "Worker",
                                                .replicas = 2,
                                                .command = {"serve", "now"},
                                                .restart_policy = RestartPolicy::always}));
  EXPECT_THAT(file.warnings, IsEmpty());
}

TEST(Deployment, BesideAJobIsOnlyNamed) {
  EXPECT_THAT(read(std::string(deployment).append("---\n").append(volcano_job)).warnings,
              ElementsAre("these have no effect: Deployment serve"));
}

TEST(KubernetesJob, RestartsUpToItsBackoffLimit) {
  const std::string job = replaced(replaced(deployment, "Deployment", "Job"), "replicas", "parallelism");
  const JobSpec spec = read(job).spec;
  EXPECT_EQ(replica_count(spec), 2);
  EXPECT_EQ(spec.roles.at(0).restart_policy, RestartPolicy::on_failure);
  EXPECT_EQ(spec.policy.backoff_limit, 6);
  EXPECT_THAT(read(job + "  completionMode: Indexed\n").spec.roles.at(0).variables,
              ElementsAre(Variable{"JOB_COMPLETION_INDEX", "", PodField::index}));
  EXPECT_EQ(read(job + "  backoffLimit: 0\n").spec.roles.at(0).restart_policy, RestartPolicy::never);
}

}  // namespace
}  // namespace npuward
