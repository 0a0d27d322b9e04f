#pragma once

// Between the controller and an agent, about a pod that npuward did not start.

#include <cstdint>

#include "recovery/history.h"

namespace npuward {

// Sent again and again until the pod has gone. Each rank is signalled once.
struct StopPod {
  static constexpr std::string_view type = "stopPod";
  std::string uid;
  std::vector<std::string> containers;
  int signal = 15;
  // Of the agent's last report. An order that has been long on its way, or is for an earlier life, is void.
  std::int64_t agent_life = 0;
  std::int64_t agent_sequence = 0;
  Duration lasts{};  // Without another, the agent lets go of the pod after this.
  NPUWARD_RECORD(StopPod, uid, containers, signal, agent_life, agent_sequence, lasts)
};

enum class PodProgress {
  saving,
  ranks_ended,
  left_to_kubelet  // No rank was found, or the rank is the container's first process, which kubelet reaches.
};
NPUWARD_NAMES(PodProgress, "saving", "ranksEnded", "leftToKubelet")

struct PodStopping {
  static constexpr std::string_view type = "podStopping";
  std::string uid;
  PodProgress progress = PodProgress::saving;
  std::vector<RankStop> stops;  // A rank that is still running shows as killed, which it will be in the end.
  NPUWARD_RECORD(PodStopping, uid, progress, stops)
};

}  // namespace npuward
