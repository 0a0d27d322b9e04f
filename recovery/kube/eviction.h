#pragma once

// One incident of a guest. It is stored before anything that follows from it is sent.

#include "recovery/kube/objects.h"
#include "recovery/pod_messages.h"

namespace npuward::kube {

struct Victim {
  std::string name;
  std::string uid;
  std::string node;
  std::vector<std::string> containers;  // Those with NPUs, or else all.
  Duration grace{};
  bool has_sidecars = false;
  std::optional<PodProgress> progress;  // The agent's word, once saving is over. Absent: it gave none.
  NPUWARD_RECORD(Victim, name, uid, node, containers, grace, has_sidecars, progress)
};

//   asking -> saving -> evicting -> closed      graceExit
//   asking -> evicting -> closed                forceExit
// Asking is a dry run of the eviction, so that training is not stopped while a disruption budget forbids it.
enum class EvictionStage { asking, saving, evicting, closed };
NPUWARD_NAMES(EvictionStage, "ask", "save", "evict", "closed")

struct Eviction {
  Reference job;
  Incident incident;
  EvictionStage stage = EvictionStage::closed;
  Time stage_began;
  int signal = 15;
  std::vector<Victim> victims;  // The first is the culprit.
  Time save_by;
  int setbacks = 0;  // Incidents in a row on the same node.
  NPUWARD_RECORD(Eviction, job, incident, stage, stage_began, signal, victims, save_by, setbacks)
};

}  // namespace npuward::kube
