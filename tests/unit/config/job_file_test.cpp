#include "config/job_file.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <climits>

namespace npuward {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr std::string_view clean_job = R"(apiVersion: mindxdl.gitee.com/v1
kind: AscendJob
metadata:
  name: bert
  labels:
    framework: pytorch
    fault-scheduling: "grace"
    subHealthyStrategy: "graceExit"
    fault-retry-times: "2"
    pod-rescheduling: "on"
  annotations:
    recover-strategy: "dump,retry"
spec:
  successPolicy: AllWorkers
  runPolicy: {backoffLimit: 7}
  replicaSpecs:
    Worker:
      replicas: 3
      template: &pod
        spec:
          terminationGracePeriodSeconds: 120
          containers:
            - name: ascend
              workingDir: /srv/bert
              command: [bash, -c]
              args:
                - |
                  cd code
                  bash train.sh
              env:
                - {name: EPOCHS, value: 3}
                - {name: IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
              resources:
                requests: {huawei.com/Ascend910: 4}
    Master:
      template: *pod
)";

std::string with(std::string_view from, std::string_view to) {
  std::string text(clean_job);
  EXPECT_THAT(text, HasSubstr(std::string(from)));
  for (auto at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
  return text;
}

JobFile read(std::string_view text) {
  const auto file = parse_job_file(text, "job.yaml");
  EXPECT_TRUE(file) << file.error();
  return file.value_or(JobFile{});
}

std::string error_of(std::string_view text) {
  const auto file = parse_job_file(text, "job.yaml");
  return file ? "(accepted)" : file.error();
}

TEST(JobFile, ReadsRolesWithTheLeaderFirst) {
  const JobFile file = read(clean_job);
  Role role{.name = "Master",
            .npus = 4,
            .command = {"bash", "-c", "cd code\nbash train.sh\n"},
            .variables = {{.name = "EPOCHS", .value = "3"}, {.name = "IP", .field = PodField::address}},
            .directory = "/srv/bert"};
  ASSERT_EQ(file.spec.roles.size(), 2);
  EXPECT_EQ(file.spec.roles[0], role);
  role.name = "Worker";
  role.replicas = 3;
  EXPECT_EQ(file.spec.roles[1], role);
  EXPECT_EQ(file.spec.name, "bert");
  EXPECT_FALSE(file.names_project);
  EXPECT_THAT(file.warnings, IsEmpty());
}

TEST(JobFile, ReadsThePolicy) {
  const JobPolicy expected{.sub_healthy_strategy = SubHealthyStrategy::grace_exit,
                           .recover_strategy = {Rung::retry, Rung::dump, Rung::exit},
                           .process_recovery = ProcessRecovery::on,
                           .fault_scheduling = FaultScheduling::grace,
                           .pod_rescheduling = true,
                           .fault_retry_times = 2,
                           .backoff_limit = 7,
                           .grace_period = 120s,
                           .all_workers_must_succeed = true};
  EXPECT_EQ(read(clean_job).spec.policy, expected);
}

TEST(JobFile, ReadsOurOwnAnnotations) {
  const JobPolicy policy = read(with("  annotations:\n", R"(  annotations:
    npuward.io/standby-replicas: "1"
    npuward.io/hang-timeout: 2m
    npuward.io/log-timeout: "90"
    npuward.io/straggler-is-sub-healthy: true
    wait-reschedule-timeout: "45"
    process-recover-enable: pause
)"))
                               .spec.policy;
  EXPECT_EQ(policy.standby_replicas, 1);
  EXPECT_EQ(policy.hang_timeout, 120s);
  EXPECT_EQ(policy.log_timeout, 90s);
  EXPECT_TRUE(policy.straggler_is_sub_healthy);
  EXPECT_EQ(policy.wait_reschedule_timeout, 45s);
  EXPECT_EQ(policy.process_recovery, ProcessRecovery::pause);
}

TEST(JobFile, JsonWithNoLabelsHasMindClustersDefaults) {
  const JobFile file = read(R"({"kind": "AscendJob", "metadata": {"name": "a", "namespace": "nlp"},
	"spec": {"replicaSpecs": {"Chief": {"template": {"spec": {"containers": [
		{"name": "ascend", "command": ["true"]}]}}}}}})");
  EXPECT_EQ(file.spec.policy, JobPolicy{});
  EXPECT_EQ(file.spec.framework, Framework::tensorflow);
  EXPECT_EQ(file.spec.project, "nlp");
  EXPECT_TRUE(file.names_project);
  EXPECT_EQ(npu_count(file.spec), 0);
}

TEST(JobFile, ReadsAlikeHoweverItWasSavedOrTyped) {
  const std::string text(clean_job);
  for (const std::string& variant : {
           "\xEF\xBB\xBF" + text,
           with("\n", "\r\n"),
           "# 训练任务\n---\n" + text + "---\n",
           "# \xD1\xB5\xC1\xB7 in GBK\n" + text,
           with("\"on\"", "on"),
           with("\"on\"", "true"),
           with("\"2\"", "2"),
           with("\"graceExit\"", "\" GRACEEXIT \""),
           with("\"dump,retry\"", "\"Retry , dump,exit,\""),
           with("\"dump,retry\"", "[dump, retry]"),
           with("Worker:", "worker:"),
           with("subHealthyStrategy", "subhealthystrategy"),
           with("  annotations:\n", ""),
           with("requests", "limits"),
           with("template: *pod", "template: {<<: *pod}"),
       }) {
    const JobFile file = read(variant);
    EXPECT_EQ(file.spec, read(clean_job).spec) << variant;
    EXPECT_THAT(file.warnings, IsEmpty()) << variant;
  }
}

TEST(JobFile, AnErrorNamesTheFileLineFieldAndMend) {
  EXPECT_EQ(error_of(with("graceExit", "graceExt")),
            "job.yaml:8: metadata.labels.subHealthyStrategy: \"graceExt\" is not one of ignore, graceExit, "
            "forceExit, hotSwitch; did you mean \"graceExit\"?");
}

TEST(JobFile, RefusesWhatItWouldMisread) {
  const std::vector<std::array<std::string, 3>> cases{
      {"dump,retry", "dump,retyr", "did you mean \"retry\"?"},
      {"\"grace\"", "grase", "did you mean \"grace\"?"},
      {"\"2\"", "\"-1\"", "fault-retry-times: \"-1\" is out of range"},
      {"replicas: 3", "replicas: 2.5",
       ":18: spec.replicaSpecs.Worker.replicas: \"2.5\" is not a whole number"},
      {"replicas: 3", "replicas: 20000", "at most 20000 replicas"},
      {"replicas: 3", "replicas: 3\n      replicas: 4", ":19: \"replicas\" appears twice"},
      {"Master:", "Master:\n      replicas: 2", "must be 1"},
      {"Master:", "Chief:", "a pytorch job's roles are Master and Worker"},
      {"Worker:", "Workers:", "did you mean \"Worker\"?"},
      {"name: bert", "name: ../Bert", "is not a valid name"},
      {"name: bert", "name: {{ name }}", "unfilled"},
      {"Ascend910", "Acsend910", "did you mean \"huawei.com/Ascend910\"?"},
      {"requests:", "limits: {huawei.com/Ascend910: 8}\n                requests:", "make them equal"},
      {"command: [bash, -c]", "image: bert", "a command is needed"},
      {"command:", "comand:", "did you mean \"command\"?"},
      {"[bash, -c]", "bash -c", "command: expected a list"},
      {"[bash, -c]", "[\"ba\\0sh\"]", "NUL"},
      {"replicaSpecs", "replicaSpec", "did you mean \"replicaSpecs\"?"},
      {"  annotations:\n", "  annotations:\n    fault-scheduling: force\n", "keep one of them"},
      {"kind: AscendJob", "kind: AscendJbo", "did you mean \"AscendJob\"?"},
      {"kind: AscendJob", "kind: Job", "not supported"},
      {"kind: AscendJob", "kind: Deployment", "not supported"},
      {"  name: bert", "\tname: bert", "job.yaml:4: this is not valid YAML (indent with spaces"},
  };
  for (const auto& [from, to, message] : cases)
    EXPECT_THAT(error_of(with(from, to)), HasSubstr(message)) << to;
  EXPECT_THAT(error_of(fmt::format("{0}---\n{0}", clean_job)), HasSubstr("second job"));
  EXPECT_EQ(error_of("# nothing\n"), "job.yaml: the file is empty");
}

TEST(JobFile, NamesWhatHasNoEffectOnce) {
  const std::string text = with("              workingDir", R"(              image: bert:1
              ports: [{name: ascendjob-port, containerPort: 2222}]
              workingDir)");
  EXPECT_THAT(read("kind: ConfigMap\nmetadata: {name: rings}\n---\n" + text).warnings,
              ElementsAre(HasSubstr("ascendjob-port"), "these have no effect: ConfigMap rings, image"));
}

TEST(JobFile, WarnsOfPoliciesThatCannotAct) {
  EXPECT_THAT(read(with("fault-scheduling", "fault-schedulng")).warnings,
              AllOf(Contains("line 7: \"fault-schedulng\" has no effect; did you mean \"fault-scheduling\"?"),
                    Contains(HasSubstr("subHealthyStrategy has no effect without")),
                    Contains(HasSubstr("fault-retry-times has no effect without"))));
  EXPECT_THAT(read(with("Seconds: 120", "Seconds: 0")).warnings, ElementsAre(HasSubstr("no time to save")));
}

TEST(JobFile, AVariableThatNeedsKubernetesIsLeftUnsetAndNamed) {
  const JobFile file = read(with("fieldRef: {fieldPath: status.podIP}", "secretKeyRef: {name: a, key: b}"));
  EXPECT_EQ(file.spec.roles.at(0).variables.size(), 1);
  EXPECT_THAT(file.warnings, Contains(HasSubstr("the variable IP is not set")));
}

TEST(JobFile, WarnsOfReferencesThatOnlyKubernetesReplaces) {
  EXPECT_THAT(read(with("train.sh", "train.sh $(nproc) $((N)) $(MASTER_ADDR)")).warnings,
              ElementsAre(HasSubstr("write ${MASTER_ADDR}")));
}

TEST(JobFile, ReadsMindClustersOwnExamples) {
  const std::filesystem::path samples = NPUWARD_SOURCE_DIR "/../shared/samples/jobs";
  if (!std::filesystem::exists(samples)) GTEST_SKIP() << "no samples in " << samples;
  const auto summary = [&](const char* name) -> std::string {
    const auto file = load_job_file(samples / name);
    if (!file) return file.error();
    const JobSpec& spec = file->spec;
    return fmt::format("{} {} {}x{} {} retries={} rungs={} grace={}", name_of(spec.framework),
                       spec.roles[0].name, replica_count(spec), npu_count(spec),
                       name_of(spec.policy.fault_scheduling), spec.policy.fault_retry_times,
                       spec.policy.recover_strategy.size(), spec.policy.grace_period / 1s);
  };
  EXPECT_EQ(summary("mindspore_acjob_qwen3_superpod.yaml"),
            "mindspore Scheduler 2x32 force retries=10 rungs=4 grace=360");
  EXPECT_EQ(summary("mindspore_acjob_resnet50_grace_910.yaml"),
            "mindspore Scheduler 3x8 grace retries=0 rungs=1 grace=360");
  EXPECT_EQ(summary("pytorch_acjob_qwen3_recover.yaml"),
            "pytorch Master 2x16 force retries=10 rungs=5 grace=900");
  EXPECT_EQ(summary("pytorch_acjob_standalone_910.yaml"),
            "pytorch Master 1x1 off retries=0 rungs=1 grace=30");
  EXPECT_EQ(summary("tensorflow_acjob_multinode_910b.yaml"),
            "tensorflow Chief 2x16 grace retries=0 rungs=1 grace=360");
}

TEST(CheckJob, RanksStandInForTheCommandAndAllowAScriptsName) {
  JobSpec spec{
      .name = "Train_GPT.py", .roles = {{.name = "Master"}}, .ranks = RankCommand{.arguments = {"x.py"}}};
  EXPECT_TRUE(check_job(spec));
  spec.roles[0].command = {"true"};
  EXPECT_FALSE(check_job(spec));
  spec.ranks.reset();
  EXPECT_FALSE(check_job(spec));
  spec.name = "train-gpt";
  EXPECT_TRUE(check_job(spec));
}

TEST(CheckJob, RefusesWhatNoFileCouldHaveSaid) {
  const std::vector<void (*)(JobSpec&)> spoilers{
      [](JobSpec& spec) { spec.project = "../x"; },
      [](JobSpec& spec) { spec.roles.clear(); },
      [](JobSpec& spec) { spec.roles[1].replicas = INT_MAX; },
      [](JobSpec& spec) { spec.roles[0].npus = -1; },
      [](JobSpec& spec) { spec.roles[0].command.clear(); },
      [](JobSpec& spec) { spec.roles[0].command.emplace_back(200'000, 'x'); },
      [](JobSpec& spec) { spec.roles[0].variables[0].name = "A=B"; },
      [](JobSpec& spec) {
        spec.policy.recover_strategy = {Rung::dump, Rung::retry, Rung::exit};
      },
      [](JobSpec& spec) { spec.policy.grace_period = -1s; },
      [](JobSpec& spec) { spec.policy.hang_timeout = 0s; },
  };
  for (const auto& spoil : spoilers) {
    JobSpec spec = read(clean_job).spec;
    spoil(spec);
    EXPECT_FALSE(check_job(spec)) << "case " << &spoil - spoilers.data();
  }
}

}  // namespace
}  // namespace npuward
