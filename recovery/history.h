#pragma once

#include <optional>
#include <string>
#include <vector>

#include "config/record.h"
#include "config/time.h"

namespace npuward {

enum class EventKind { normal, warning };
NPUWARD_NAMES(EventKind, "Normal", "Warning")

struct JobEvent {
  Time time;
  EventKind kind = EventKind::normal;
  std::string reason;  // One word that scripts can match, such as "Detected" or "Saved".
  std::string message;
  NPUWARD_RECORD(JobEvent, time, kind, reason, message)
};

// Whether a rank that was told to stop got its work out.
enum class SaveOutcome { saved, not_saved, killed };
NPUWARD_NAMES(SaveOutcome, "saved", "not saved", "killed")

struct RankStop {
  int rank = 0;
  int pid = 0;
  std::string node;
  SaveOutcome outcome = SaveOutcome::not_saved;
  std::string exit;  // "exit status 0", "SIGTERM", or empty where the kernel does not tell.
  Duration signal_to_exit{};
  NPUWARD_RECORD(RankStop, rank, pid, node, outcome, exit, signal_to_exit)
};

struct Stage {
  std::string name;
  Duration seconds{};
  NPUWARD_RECORD(Stage, name, seconds)
};

enum class IncidentOutcome { open, recovered, failed, cancelled, observed };
NPUWARD_NAMES(IncidentOutcome, "open", "recovered", "failed", "cancelled", "observed")

struct Incident {
  int number = 0;
  Time opened;
  std::string cause;     // One line.
  std::string evidence;  // A traceback or stacks; many lines.
  std::string node;
  std::optional<int> rank;
  bool drill = false;
  std::string rule;      // The policy that applied.
  std::string actor;     // Who brought it about: "controller", or the user who ran a drill.
  std::string strategy;  // The one under way, and at last the one that ended it.
  IncidentOutcome outcome = IncidentOutcome::open;
  bool charged = false;           // It spent one of fault-retry-times.
  std::optional<int> steps_lost;  // Known only when the ranks report steps.
  std::string state_source;       // With the trainer library: "memory" or "checkpoint".
  std::vector<Stage> stages;
  std::vector<RankStop> stops;
  NPUWARD_RECORD(Incident, number, opened, cause, evidence, node, rank, drill, rule, actor, strategy, outcome,
                 charged, steps_lost, state_source, stages, stops)
};

}  // namespace npuward
