#pragma once

// The agent's part in a guest's graceExit. kubelet signals only a container's first process, which is usually
// a shell, so the agent signals the ranks. It also holds that first process with SIGSTOP: otherwise it would
// exit with the ranks' status 0, and the job would count as finished, or start again on the same chip.

#include <map>

#include "recovery/launcher/events.h"
#include "recovery/pod_messages.h"

namespace npuward::kube {

// The container of that pod whose /proc/PID/mountinfo this is, or nothing. kubelet mounts a file from the
// container's own folder into each, whatever the runtime and the cgroup driver.
std::string container_in(std::string_view mountinfo, const std::string& pod_uid);

class PodStop {
 public:
  struct Signal {
    int pid = 0;
    int number = 0;
    bool operator==(const Signal&) const = default;
  };
  using Signals = std::vector<Signal>;
  using Containers =
      std::map<std::string, std::vector<launcher::ProcessInfo>>;  // Each with its oldest first.

  PodStop(Time now, const StopPod& order, const Containers& containers);

  // Those that it may ever signal, and whose exits it wants to hear of.
  [[nodiscard]] std::vector<launcher::ProcessInfo> processes() const { return processes_; }
  void on_exit(Time now, int pid, const std::optional<launcher::ExitStatus>& status);
  // When the order has run out with the pod still there.
  void let_go();

  [[nodiscard]] Signals take_signals() { return std::exchange(signals_, {}); }
  [[nodiscard]] PodStopping status() const;

 private:
  struct Rank {
    RankStop stop;
    bool handles_signal = false;
    bool has_ended = false;
  };
  void add_container(const std::vector<launcher::ProcessInfo>& processes);
  [[nodiscard]] bool have_ranks_ended() const;

  Time began_;
  std::string uid_;
  int signal_;
  std::vector<launcher::ProcessInfo> processes_;
  std::map<int, Rank> ranks_;
  std::vector<int> held_;
  std::vector<int> held_later_;
  bool needs_kubelet_ = false;
  Signals signals_;
};

}  // namespace npuward::kube
