// The election, the marks on a node, and the agent's stopping of a pod.

#include <csignal>

#include "recovery/kube/election.h"
#include "recovery/kube/node_marks.h"
#include "recovery/kube/pod_stop.h"
#include "tests/unit/recovery/kube_cluster.h"

namespace npuward::kube {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

Lease held_by(const std::string& holder, const std::string& renewed = "") {
  return {{.resource_version = "7", .annotations = {{term_annotation, "5000000"}}},
          {holder, 15, 0, "", renewed}};
}

TEST(KubeElection, ALeaseIsTakenOnlyOnceItHasBeenSeenUnchangedForItsDuration) {
  Election election("b", 15s);
  EXPECT_FALSE(election.consider(Time(100s), held_by("a", "long ago")));
  EXPECT_FALSE(election.consider(Time(110s), held_by("a", "later")));
  EXPECT_FALSE(election.consider(Time(115s), {}));
  EXPECT_FALSE(election.consider(Time(124s), held_by("a", "later")));
  EXPECT_EQ(election.consider(Time(125s), held_by("a", "later")).value().term, 5000001);
  EXPECT_TRUE(Election("c", 15s).consider(Time(1s), held_by("")));
}

TEST(KubeElection, ALeaderStopsBeforeAnotherCanStartAndNeverComesBack) {
  Election election("a", 15s);
  election.claim_succeeded(Time(100s), election.consider(Time(100s), {}).value());
  EXPECT_TRUE(election.consider(Time(109s), held_by("a")).value().is_renewal);
  Election usurped = election;
  EXPECT_TRUE(election.is_deposed(Time(110s)));
  EXPECT_FALSE(election.consider(Time(110s), held_by("a")));
  EXPECT_FALSE(usurped.consider(Time(101s), held_by("b")));
  EXPECT_TRUE(usurped.is_deposed(Time(101s)));
}

class KubeMarks : public WithFleet {
 protected:
  std::string after(const controller::Node& node, Duration delay = {}) {
    marks = marks_for(now + delay, fleet, &node, marks);
    return marks.condition.value_or(Condition{}).status +
           (marks.taint ? ' ' + marks.taint->value + ':' + marks.taint->effect : "");
  }
  Marks marks;
};

TEST_F(KubeMarks, FollowTheFaultAndOutlastSilence) {
  EXPECT_EQ(after(report("n1")), "True");
  controller::Node& node = report("n1", FaultLevel::sub_health);
  EXPECT_EQ(after(node), "False SubHealthy:NoSchedule");
  EXPECT_EQ(after(fleet.enlist(now, "after a takeover")), "False SubHealthy:NoSchedule");
  fleet.lose_contact(node, "silent");
  EXPECT_EQ(after(node, 1min), "Unknown SubHealthy:NoSchedule");
  EXPECT_EQ(after(report("n1")), "True");
  fleet.lose_contact(node, "silent");
  EXPECT_EQ(after(node, 5s), "True");
  EXPECT_EQ(after(node, 1min), "Unknown Unknown:PreferNoSchedule");
  EXPECT_EQ(marks_for(now, fleet, nullptr, marks), Marks{});
}

TEST_F(KubeMarks, HaveNoTaintInObserveModeAndNoNewOneWhileTheBreakerIsOpen) {
  fleet.breaker.pause("li");
  EXPECT_EQ(after(report("n1", FaultLevel::separate_npu)), "False");
  fleet.breaker.resume({});
  EXPECT_EQ(after(report("n1", FaultLevel::separate_npu)), "False Unhealthy:NoSchedule");
  fleet.set_observing(true);
  EXPECT_EQ(after(report("n1", FaultLevel::separate_npu)), "False");
}

TEST_F(KubeMarks, LeaveOtherTaintsAsTheyAre) {
  const Taint other{"other", "", "NoExecute", "2026-01-01T00:00:00Z"};
  EXPECT_THAT(taints_with({.spec = {{{taint_key, "SubHealthy", "NoSchedule"}, other}}}, {}),
              ElementsAre(other));
}

TEST_F(KubeMarks, OnlyASilentNodeIsFencedOnKubernetesWord) {
  controller::Node& node = report("n1");
  node.claims["instance"] = {};
  EXPECT_EQ(fence_reason(node, nullptr), "");
  fleet.lose_contact(node, "silent");
  Node object;
  EXPECT_EQ(fence_reason(node, &object), "");
  object.spec.taints.push_back({"node.kubernetes.io/out-of-service"});
  EXPECT_NE(fence_reason(node, &object), "");
  EXPECT_NE(fence_reason(node, nullptr), "");
}

using Signal = PodStop::Signal;

launcher::ProcessInfo process(int pid, int parent, std::vector<std::string> arguments,
                              const std::string& rank = "") {
  return {.pid = pid,
          .parent = parent,
          .program = arguments[0],
          .arguments = arguments,
          .rank = rank,
          .handles_sigterm = !rank.empty()};
}

PodStop stop_of(const std::vector<launcher::ProcessInfo>& processes) {
  return {
      Time(),
      {.containers = {"ascend"}},
      {{"ascend", processes}, {"sidecar", {process(90, 1, {"sh"}), process(91, 90, {"python", "x.py"})}}}};
}

std::vector<launcher::ProcessInfo> under_bash() {
  return {process(10, 1, {"bash", "train.sh"}), process(11, 10, {"python", "/bin/torchrun"}),
          process(12, 10, {"tee"}), process(13, 11, {"python", "train.py"}, "0"),
          process(14, 11, {"python", "train.py"}, "1")};
}

TEST(KubePodStop, SignalsOnlyTheRanksAndHoldsTheShell) {
  PodStop stop = stop_of(under_bash());
  EXPECT_THAT(stop.take_signals(),
              ElementsAre(Signal{10, SIGSTOP}, Signal{13, SIGTERM}, Signal{14, SIGTERM}));
  stop.on_exit(Time(2s), 13, launcher::ExitStatus{});
  EXPECT_EQ(stop.status().progress, PodProgress::saving);
  PodStop abandoned = stop;
  abandoned.let_go();
  EXPECT_THAT(abandoned.take_signals(), ElementsAre(Signal{10, SIGCONT}));
  stop.on_exit(Time(3s), 14, launcher::ExitStatus{.code = 1});
  EXPECT_EQ(stop.status().progress, PodProgress::ranks_ended);
  EXPECT_EQ(stop.status().stops.at(0).outcome, SaveOutcome::saved);
  EXPECT_EQ(stop.status().stops.at(1).outcome, SaveOutcome::not_saved);
  stop.let_go();
  EXPECT_THAT(stop.take_signals(), ElementsAre(Signal{10, SIGKILL}));
}

TEST(KubePodStop, SignalsNobodyAgainAfterTheAgentsRestart) {
  auto processes = under_bash();
  processes[0].suspended = true;
  PodStop stop = stop_of(processes);
  EXPECT_THAT(stop.take_signals(), ElementsAre(Signal{10, SIGSTOP}));
  EXPECT_EQ(stop.status().progress, PodProgress::saving);
  EXPECT_EQ(stop_of({processes[0]}).status().progress, PodProgress::ranks_ended);
}

TEST(KubePodStop, HoldsTorchrunOnlyOnceItsRanksHaveEnded) {
  PodStop stop =
      stop_of({process(11, 1, {"python", "/bin/torchrun"}), process(13, 11, {"python", "train.py"}, "0")});
  EXPECT_THAT(stop.take_signals(), ElementsAre(Signal{13, SIGTERM}));
  stop.on_exit(Time(1s), 13, std::nullopt);
  EXPECT_THAT(stop.take_signals(), ElementsAre(Signal{11, SIGSTOP}));
}

TEST(KubePodStop, LeavesARankThatIsTheFirstProcessToKubelet) {
  PodStop stop = stop_of({process(13, 1, {"python", "train.py"}, "0")});
  EXPECT_THAT(stop.take_signals(), IsEmpty());
  EXPECT_EQ(stop.status().progress, PodProgress::left_to_kubelet);
}

TEST(KubePodStop, KnowsAContainerByWhatIsMountedIntoItAndNotByWhatItCanSee) {
  EXPECT_EQ(container_in(
                "9 8 0:1 / / rw - overlay overlay rw\n"
                "10 9 8:1 /kubelet/pods/u1/containers/ascend/0a1b /dev/termination-log rw - ext4 /dev/a rw\n",
                "u1"),
            "ascend");
  EXPECT_EQ(container_in("10 9 0:5 / /var/lib/kubelet/pods/u1/containers/ascend rw - tmpfs tmpfs rw\n", "u1"),
            "");
}

}  // namespace
}  // namespace npuward::kube
