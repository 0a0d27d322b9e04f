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
  EXPECT_EQ(read(job + "  backoffLimit: 0\n").spec.roles.at(0).restart_policy, RestartPolicy::never);
}

}  // namespace
}  // namespace npuward
