#pragma once

// What the controller stores. Each record is written whole, before anything that follows from it is sent.

#include <variant>

#include "recovery/api.h"
#include "recovery/controller/keyring.h"
#include "recovery/instance.h"

namespace npuward::controller {

enum class Duty {
  member,
  backup,  // Getting ready to take one replica's place.
  standby  // Kept warm for whichever replica needs it.
};
NPUWARD_NAMES(Duty, "member", "backup", "standby")

// A chip fault that recovery in place has answered. If it is still there at `until`, the replica moves.
struct ToleratedFault {
  ChipAddress chip;
  std::string code;
  Time until;
  NPUWARD_RECORD(ToleratedFault, chip, code, until)
};

// What an instance's peers need to know of its node.
struct Site {
  std::string address;
  std::vector<std::string> device_ips;  // For each of its chips.
  std::vector<std::string> super_device_ids;
  NPUWARD_RECORD(Site, address, device_ips, super_device_ids)
};

// Releasing an instance is dropping its record: agents are told to end what a known job no longer lists.
struct InstanceRecord {
  std::string id;
  std::string node;
  std::vector<AssignedChip> chips;
  int replica = 0;  // In the job's spec. Its seat differs while elastic training runs short.
  Duty duty = Duty::member;
  bool must_restart = false;  // Its command is to run afresh in the next generation.
  std::vector<ToleratedFault> tolerated;
  int revision = 1;
  Directive directive;
  Site site;
  bool presumed_lost = false;  // Its node is silent, and the recovery under way counts on it no more.
  std::string pod_uid;
  NPUWARD_RECORD(InstanceRecord, id, node, chips, replica, duty, must_restart, tolerated, revision, directive,
                 site, presumed_lost, pod_uid)
};

enum class PodPhase { coming, unschedulable, running, failed };
NPUWARD_NAMES(PodPhase, "coming", "unschedulable", "running", "failed")

// What Kubernetes has made of a request for a pod.
struct PodPlace {
  PodPhase phase = PodPhase::coming;
  std::string detail;
  std::string uid;
  std::string node;
  std::string address;
  std::vector<PhysicalId> chips;
  NPUWARD_RECORD(PodPlace, phase, detail, uid, node, address, chips)
};

// It becomes the instance of that id once its pod runs.
struct PodRequest {
  std::string instance;
  int replica = 0;
  PodPlace place;
  NPUWARD_RECORD(PodRequest, instance, replica, place)
};

//   placing -> starting -> training -> stopping -> placing | ended
//   training -> regrouping -> starting                 retry, recover-in-place, recover, elastic-training
//   training -> dumping -> stopping                    dump
//   training -> pausing -> starting                    hotSwitch, and growing back
// An ended job keeps the instances that are being left to finish.
enum class Phase { placing, starting, training, regrouping, dumping, pausing, stopping, ended };
NPUWARD_NAMES(Phase, "placing", "starting", "training", "regrouping", "dumping", "pausing", "stopping",
              "ended")

// The working state of the latest incident.
struct Recovery {
  Rung rung = Rung::exit;
  Rung floor = Rung::retry;  // The rungs above have failed.
  int rounds = 0;            // Generations tried on this rung.
  Time stage_began;
  bool hardware = false;
  bool uses_library = false;
  bool rescheduled = false;
  std::optional<int> step_reached;
  std::vector<int> vacancies;  // Replicas that need a new instance.
  std::vector<int> replace_ranks;
  std::vector<int> refresh_ranks;
  std::string out_of_retries;  // Why the job fails, unless a probe blames the hardware.
  NPUWARD_RECORD(Recovery, rung, floor, rounds, stage_began, hardware, uses_library, rescheduled,
                 step_reached, vacancies, replace_ranks, refresh_ranks, out_of_retries)
};

struct Budgets {
  int retries_used = 0;
  int unverified_retries = 0;  // Spent before the chips had been probed.
  bool probe_awaited = false;
  int reschedules = 0;
  int setbacks = 0;  // Incidents in a row with no progress between them.
  int failed_launches = 0;
  Time not_before;
  Time no_spares_before;
  std::vector<std::string> shunned_nodes;  // Launches have failed there, so others are tried first.
  NPUWARD_RECORD(Budgets, retries_used, unverified_retries, probe_awaited, reschedules, setbacks,
                 failed_launches, not_before, no_spares_before, shunned_nodes)
};

// How the job will end once it has stopped.
struct Verdict {
  JobState state = JobState::failed;
  std::string reason;
  NPUWARD_RECORD(Verdict, state, reason)
};

struct JobRecord {
  static constexpr std::string_view type = "job";
  std::string uuid;
  JobSpec spec;
  std::string owner;
  std::string run_as;
  Time submitted;
  std::optional<Time> ended;
  Phase phase = Phase::placing;
  Time phase_began;
  std::string waits_for;
  std::optional<Verdict> verdict;
  Generation generation;
  Time generation_began;
  int instances_made = 0;
  std::vector<InstanceRecord> instances;
  std::vector<PodView> pods;
  std::vector<PodView> former_pods;
  std::optional<Incident> incident;
  Recovery recovery;
  Budgets budgets;
  std::optional<Time> waiting_since;  // For a cause to show, or for a silent node's save to end.
  std::optional<Commit> commit;
  std::optional<int> step;  // Where it last resumed, or ended.
  Duration slowest_save{};
  std::optional<int> hung_at_step;
  int hang_patience = 1;
  std::vector<std::string> noted;  // What has been said once in this generation.
  std::optional<Time> started;
  std::optional<Time> first_success;
  Environment secrets;       // As they were when it first started.
  bool unconfirmed = false;  // This record comes from a backup.
  bool runs_in_pods = false;
  std::vector<PodRequest> pod_requests;
  NPUWARD_RECORD(JobRecord, uuid, spec, owner, run_as, submitted, ended, phase, phase_began, waits_for,
                 verdict, generation, generation_began, instances_made, instances, pods, former_pods,
                 incident, recovery, budgets, waiting_since, commit, step, slowest_save, hung_at_step,
                 hang_patience, noted, started, first_success, secrets, unconfirmed, runs_in_pods,
                 pod_requests)
};

// A fault that no tool on the node shows: a drill, a straggler, or one reported from outside.
struct ImposedFault {
  std::string id;
  std::optional<LogicId> chip;  // Absent: the whole node.
  Fault fault;
  std::string actor;
  std::optional<Time> until;
  NPUWARD_RECORD(ImposedFault, id, chip, fault, actor, until)
};

struct NodeRecord {
  static constexpr std::string_view type = "node";
  std::string name;
  std::vector<ImposedFault> imposed;
  std::optional<Hold> hold;
  Labels labels;               // An operator's, over the agent's own.
  std::optional<Fence> fence;  // Until it is heard again, with nothing left of the fenced instances.
  // Those that it had then. A fence says nothing of later ones, even if a crash keeps it from being lifted.
  std::vector<std::string> fenced_instances;
  NPUWARD_RECORD(NodeRecord, name, imposed, hold, labels, fence, fenced_instances)
};

struct BreakerRecord {
  static constexpr std::string_view type = "breaker";
  BreakerState state = BreakerState::closed;
  std::string reason;
  std::map<std::string, Time> evicted;
  std::vector<std::string> approved;  // Sorted. Faulty when an operator last resumed, and ever since.
  NPUWARD_RECORD(BreakerRecord, state, reason, evicted, approved)
};

struct ProjectRecord {
  static constexpr std::string_view type = "project";
  std::string name;
  bool is_set_up = false;  // False again once it is deleted.
  std::optional<int> quota;
  std::vector<std::string> members;  // Sorted.
  std::map<std::string, Environment> secrets;
  NPUWARD_RECORD(ProjectRecord, name, is_set_up, quota, members, secrets)
};

using Record = std::variant<JobRecord, NodeRecord, BreakerRecord, ProjectRecord, KeyRecord>;

struct StoredRecord {
  std::int64_t version = 0;
  Record record;
};

}  // namespace npuward::controller
