#include "config/job_file.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <climits>

#include "tests/unit/config/job_texts.h"

namespace npuward {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Pair;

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

std::string with(std::string_view from, std::string_view to) { return replaced(clean_job, from, to); }

std::string annotated(std::string_view lines) {
  return with("  annotations:\n",
              fmt::format("  annotations:\n    {}\n", replaced(fmt::format("{}\n", lines), "\n", "\n    ")));
}

std::string with_in_pod(std::string_view line) {
  return with("          containers:", fmt::format("          {}\n          containers:", line));
}

// Those that the clean job does not have.
std::vector<std::string> new_warnings(std::string_view text) {
  std::vector<std::string> warnings = read(text).warnings;
  for (const std::string& usual : read(clean_job).warnings) std::erase(warnings, usual);
  return warnings;
}

TEST(JobFile, ReadsRolesWithTheLeaderFirst) {
  const JobFile file = read(clean_job);
  Role role{.name = "Master",
            .npus = 4,
            .command = {"bash", "-c", "cd code\nbash train.sh\n"},
            .variables = {{.name = "EPOCHS", .value = "3"}, {.name = "IP", .field = PodField::address}},
            .directory = "/srv/bert",
            .chip_model = "Ascend910"};
  ASSERT_EQ(file.spec.roles.size(), 2);
  EXPECT_EQ(file.spec.roles[0], role);
  role.name = "Worker";
  role.replicas = 3;
  EXPECT_EQ(file.spec.roles[1], role);
  EXPECT_EQ(file.spec.name, "bert");
  EXPECT_FALSE(file.names_project);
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
           with("Ascend910", "ascend-1980"),
           with("replicas: 3", "replicas: 3\n      replicas: 3"),
           with("name: bert", "generateName: bert-"),
           with("kind: AscendJob", "kind: Job"),
           with("template: *pod", "template: {<<: *pod}"),
       }) {
    const JobFile file = read(variant);
    EXPECT_EQ(file.spec, read(clean_job).spec) << variant;
    EXPECT_THAT(new_warnings(variant), IsEmpty()) << variant;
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
      {"command:", "comand:", "did you mean \"command\"?"},
      {"[bash, -c]", "bash -c", "command: expected a list"},
      {"[bash, -c]", "[\"ba\\0sh\"]", "NUL"},
      {"replicaSpecs", "replicaSpec", "did you mean \"replicaSpecs\"?"},
      {"  annotations:\n", "  annotations:\n    fault-scheduling: force\n", "keep one of them"},
      {"kind: AscendJob", "kind: AscendJbo", "did you mean \"AscendJob\"?"},
      {"kind: AscendJob", "kind: Deployment", "spec.template: a value is needed"},
      {"Master:", "Master:\n      restartPolicy: Nevr", "did you mean \"Never\"?"},
      {"  name: bert", "\tname: bert", "job.yaml:4: this is not valid YAML (indent with spaces"},
  };
  for (const auto& [from, to, message] : cases)
    EXPECT_THAT(error_of(with(from, to)), HasSubstr(message)) << to;
  EXPECT_THAT(error_of(fmt::format("{0}---\n{0}", clean_job)), HasSubstr("second job"));
  EXPECT_EQ(error_of("# nothing\n"), "job.yaml: the file is empty");
}

TEST(JobFile, PairsMountsWithTheirVolumes) {
  const std::string text = replaced(
      with_in_pod(
          "volumes: [{name: a, nfs: {server: filer, path: /data}}, {name: b, emptyDir: {medium: Memory}},"
          " {name: c, persistentVolumeClaim: {claimName: c}}]"),
      "              workingDir", R"(              volumeMounts:
                - {name: a, mountPath: /in, subPath: bert, readOnly: true}
                - {name: b, mountPath: /dev/shm}
                - {name: c, mountPath: /out}
              workingDir)");
  const std::vector<Mount> expected{{VolumeKind::nfs, "filer:/data/bert", "/in", true},
                                    {VolumeKind::memory, "", "/dev/shm"}};
  EXPECT_EQ(read(text).spec.roles.front().mounts, expected);
  EXPECT_THAT(new_warnings(text), ElementsAre(HasSubstr("\"c\" is not mounted")));
}

TEST(JobFile, NamesWhatHasNoEffectOnce) {
  const std::string text = with("              workingDir", R"(              image: bert:1
              ports: [{name: ascendjob-port, containerPort: 2222}]
              workingDir)");
  EXPECT_THAT(new_warnings("kind: ConfigMap\nmetadata: {name: rings}\n---\n" + text),
              ElementsAre(HasSubstr("ascendjob-port"), "these have no effect: ConfigMap rings"));
}

TEST(JobFile, WarnsOfPoliciesThatCannotAct) {
  EXPECT_THAT(read(with("fault-scheduling", "fault-schedulng")).warnings,
              AllOf(Contains("line 7: \"fault-schedulng\" has no effect; did you mean \"fault-scheduling\"?"),
                    Contains(HasSubstr("subHealthyStrategy has no effect without")),
                    Contains(HasSubstr("fault-retry-times has no effect without"))));
  EXPECT_THAT(new_warnings(with("Seconds: 120", "Seconds: 0")), ElementsAre(HasSubstr("no time to save")));
}

TEST(JobFile, AVariableThatNeedsKubernetesIsLeftUnsetAndNamed) {
  const JobFile file =
      read(with("fieldRef: {fieldPath: status.podIP}", "configMapKeyRef: {name: a, key: b}"));
  EXPECT_EQ(file.spec.roles.at(0).variables.size(), 1);
  EXPECT_THAT(file.warnings, Contains(HasSubstr("the variable IP is not set")));
}

TEST(JobFile, ReadsVariablesFromSecretsAndFromAConfigMapBesideTheJob) {
  const std::string text =
      with("- {name: EPOCHS, value: 3}",
           R"(- {name: A, valueFrom: {secretKeyRef: {name: hub, key: token, optional: true}}}
                - {name: B, valueFrom: {configMapKeyRef: {name: knobs, key: rate}}})") +
      "---\nkind: ConfigMap\nmetadata: {name: knobs}\ndata: {rate: $(x)}\n";
  EXPECT_THAT(read(text).spec.roles.at(0).variables,
              ElementsAre(Variable{.name = "A", .secret = SecretKey{"hub", "token", true}},
                          Variable{.name = "B", .value = "$$(x)"}, testing::_));
  EXPECT_THAT(new_warnings(text), IsEmpty());
}

TEST(JobFile, ReadsAnEmojiAsJsonWritersSpellIt) {
  const JobFile file = read(R"({"kind": "List", "items": [{"kind": "Deployment", "metadata": {"name": "a"},
    "spec": {"template": {"spec": {"containers": [{"command": ["\ud83d\ude80", "\\ud83d\\ude80"]}]}}}}]})");
  EXPECT_THAT(file.spec.roles.at(0).command, ElementsAre("🚀", R"(\ud83d\ude80)"));
}

TEST(JobFile, WhatOnlyKubernetesCouldRunIsAnObstacleAndNoError) {
  const JobFile file = read(with("command: [bash, -c]", "image: bert"));
  EXPECT_THAT(file.obstacle,
              AllOf(HasSubstr("job.yaml:23: spec.replicaSpecs.Worker"), HasSubstr("a command is needed")));
  EXPECT_THAT(file.warnings, Contains(HasSubstr("cannot be submitted")));
  EXPECT_THAT(read(with("Ascend910", "Ascend310P-2c")).obstacle, HasSubstr("part of a chip"));
  EXPECT_THAT(read(clean_job).obstacle, IsEmpty());
}

TEST(JobFile, ReadsTheBatchOptions) {
  const std::string text = replaced(
      annotated(R"(npuward.io/priority: "-5"
npuward.io/inputs: "DATA=/mnt/data, VOCAB = /mnt/a b"
npuward.io/outputs: ["OUT=/mnt/x,y"]
npuward.io/log-prefix: /mnt/logs
npuward.io/rank-table: on
npuward.io/torchrun-shim: off
jobID: chat
app: mindie-ms-server)"),
      "backoffLimit: 7", "activeDeadlineSeconds: 60, schedulingPolicy: {queue: night, minAvailable: 2}");
  const BatchOptions expected{.queue = "night",
                              .priority = -5,
                              .min_available = 2,
                              .deadline = 60s,
                              .inputs = {{"DATA", "/mnt/data"}, {"VOCAB", "/mnt/a b"}},
                              .outputs = {{"OUT", "/mnt/x,y"}},
                              .log_prefix = "/mnt/logs",
                              .rank_table = true,
                              .torchrun_shim = false,
                              .identity = {{"APP_TYPE", "mindie-ms-server"}, {"MINDX_TASK_ID", "chat"}}};
  EXPECT_EQ(read(text).spec.batch, expected);
  EXPECT_THAT(new_warnings(text),
              ElementsAre(HasSubstr("minAvailable has no effect without elastic-training")));
  EXPECT_THAT(error_of(annotated("npuward.io/inputs: /mnt/data")), HasSubstr("is not NAME=PATH"));
  EXPECT_EQ(read(with_in_pod("priorityClassName: high") +
                 "---\nkind: PriorityClass\nmetadata: {name: high}\nvalue: 9\n")
                .spec.batch.priority,
            9);
}

TEST(JobFile, InitContainersWithACommandPrepare) {
  const JobFile file = read(with_in_pod(
      "initContainers: [{name: fetch, command: [get], args: [it], workingDir: /w}, {name: bare}]"));
  EXPECT_THAT(file.spec.roles.at(1).preparation,
              ElementsAre(Preparation{.name = "fetch", .command = {"get", "it"}, .directory = "/w"}));
  EXPECT_THAT(file.warnings, Contains(HasSubstr("\"bare\" does not run")));
}

TEST(JobFile, ReadsTheTopologyAndChecksItsCounts) {
  const std::string selected =
      with_in_pod("nodeSelector: {Host-Arch: Huawei-ARM, accelerator-type: module, rack: A}");
  const JobSpec spec = read(selected).spec;
  EXPECT_EQ(spec.topology.layout, "module");
  EXPECT_THAT(
      spec.roles.at(0).node_selector,
      ElementsAre(Pair("accelerator-type", "module"), Pair("host-arch", "huawei-arm"), Pair("rack", "A")));
  EXPECT_THAT(error_of(replaced(selected, "Ascend910: 4", "Ascend910: 3")),
              AllOf(HasSubstr("job.yaml:34: spec.replicaSpecs.Master"), HasSubstr("1, 2, 4 or 8")));

  EXPECT_EQ(read(annotated("huawei.com/schedule_policy: chip4-node8\nsp-block: 8\nsp-fit: idlest\n"
                           "tor-affinity: normal-schema"))
                .spec.topology,
            (Topology{"chip4-node8", 8, true, TorAffinity::normal}));
  EXPECT_THAT(error_of(annotated("sp-block: 12")), HasSubstr(":12: metadata.annotations.sp-block"));
  EXPECT_THAT(error_of(annotated("huawei.com/schedule_policy: chp8-node8")), HasSubstr("did you mean"));
  EXPECT_THAT(new_warnings(annotated("huawei.com/schedule_policy: chip64-node64")),
              ElementsAre(HasSubstr("not a known layout")));
}

TEST(JobFile, OneReplicaMayBendTheCountsAsPublishedFilesDo) {
  const std::string alone = replaced(with_in_pod("nodeSelector: {accelerator-type: card}"),
                                     "    Master:\n      template: *pod\n", "");
  const JobFile file = read(replaced(replaced(alone, "replicas: 3", "replicas: 1"), "  annotations:\n",
                                     "  annotations:\n    sp-block: 8\n"));
  EXPECT_EQ(file.spec.topology, Topology{.sp_block = 4});
  EXPECT_THAT(file.warnings,
              AllOf(Contains(HasSubstr("1 or 2 NPUs, not 4")), Contains(HasSubstr("sp-block is 8"))));
}

TEST(JobFile, SaysWhatNeedsTheLibraryAndWhatIsNotServed) {
  EXPECT_THAT(read(clean_job).warnings, ElementsAre(HasSubstr("retry: skipped unless the script uses"),
                                                    HasSubstr("dump: only SIGTERM")));
  EXPECT_THAT(new_warnings(with("EPOCHS", "TTP_PORT")), ElementsAre(HasSubstr("MindIO or TaskD (TTP_PORT)")));
}

TEST(JobFile, WhatMindClusterWouldRunGetsAWarningAtMost) {
  for (const auto& [text, warning] : std::vector<std::pair<std::string, std::string>>{
           {with("\"grace\"", "external-force"), "acts as off"},
           {with("Master:", "Master:\n      restartPolicy: ExitCode"), "spends none of fault-retry-times"},
           {with("\"2\"", "\"0\""), "until fault-retry-times is above 0"},
           {with("Seconds: 120", "Seconds: 999999"), "is cut to"},
           {with("backoffLimit: 7", "schedulingPolicy: {minAvailable: 9}"), "the job has 4 replicas"},
           {with("name: ascend", "name: side\n            - name: main"), "\"side\" does not run"},
           {with_in_pod("nodeSelector: {host-arch: huawei-amr}"), "did you mean \"huawei-arm\""},
           {with("&pod\n", "&pod\n        metadata: {labels: {fault-scheduling: force}}\n"),
            "holds for the whole job"},
           {annotated("huawei.com/skip-ascend-plugin: enabled"), "no effect: huawei.com/skip-ascend-plugin"},
       }) {
    EXPECT_THAT(new_warnings(text), Contains(HasSubstr(warning)));
  }
  EXPECT_EQ(read(with("\"2\"", "100000000")).spec.policy.fault_retry_times, most_retries);
}

TEST(JobFile, ReadsMindClustersOwnExamples) {
  const std::filesystem::path samples = NPUWARD_SOURCE_DIR "/../shared/samples/jobs";
  if (!std::filesystem::exists(samples)) GTEST_SKIP() << "no samples in " << samples;
  const auto summary = [&](const char* name) -> std::string {
    const auto file = load_job_file(samples / name);
    if (!file) return file.error();
    const JobSpec& spec = file->spec;
    return fmt::format("{} {} {}x{} {} retries={} rungs={} grace={} [{}] table={}", name_of(spec.framework),
                       spec.roles[0].name, replica_count(spec), npu_count(spec),
                       name_of(spec.policy.fault_scheduling), spec.policy.fault_retry_times,
                       spec.policy.recover_strategy.size(), spec.policy.grace_period / 1s,
                       spec.topology.layout, spec.batch.rank_table);
  };
  EXPECT_EQ(summary("mindspore_acjob_qwen3_superpod.yaml"),
            "mindspore Scheduler 2x32 force retries=10 rungs=4 grace=360 [] table=true");
  EXPECT_EQ(summary("mindspore_acjob_resnet50_grace_910.yaml"),
            "mindspore Scheduler 3x8 grace retries=0 rungs=1 grace=360 [module] table=false");
  EXPECT_EQ(summary("pytorch_acjob_qwen3_recover.yaml"),
            "pytorch Master 2x16 force retries=10 rungs=5 grace=900 [chip8-node8] table=false");
  EXPECT_EQ(summary("pytorch_acjob_standalone_910.yaml"),
            "pytorch Master 1x1 off retries=0 rungs=1 grace=30 [module] table=false");
  EXPECT_EQ(summary("pytorch_vcjob_resnet50_grace_910b.yaml"),
            "pytorch default-test 1x8 grace retries=0 rungs=1 grace=900 [module-910b-8] table=true");
  EXPECT_EQ(summary("tensorflow_acjob_multinode_910b.yaml"),
            "tensorflow Chief 2x16 grace retries=0 rungs=1 grace=360 [module-910b-16] table=false");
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
      [](JobSpec& spec) { spec.roles[0].preparation = {{.name = "empty"}}; },
      [](JobSpec& spec) { spec.batch.outputs["A=B"] = "/tmp"; },
      [](JobSpec& spec) { spec.batch.min_available = 5; },
      [](JobSpec& spec) { spec.batch.deadline = 0s; },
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
