#pragma once

// What the CLI asks of the controller, and the answers.

#include <boost/mp11/algorithm.hpp>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "config/job_spec.h"
#include "health/outside_fault.h"
#include "recovery/access_api.h"
#include "recovery/history.h"

namespace npuward {

enum class JobState { pending, running, recovering, succeeded, failed, cancelled, unknown };
NPUWARD_NAMES(JobState, "Pending", "Running", "Recovering", "Succeeded", "Failed", "Cancelled", "Unknown")

constexpr bool has_ended(JobState state) {
  return state == JobState::succeeded || state == JobState::failed || state == JobState::cancelled;
}

struct RankView {
  int rank = 0;
  int pid = 0;
  NPUWARD_RECORD(RankView, rank, pid)
};

struct PodView {
  int index = 0;
  std::string node;
  std::string instance;
  std::string role;
  std::vector<LogicId> chips;
  std::vector<RankView> ranks;
  bool warm = false;  // Every rank has a standby interpreter ready.
  std::string address;
  NPUWARD_RECORD(PodView, index, node, instance, role, chips, ranks, warm, address)
};

struct JobSummary {
  std::string name;
  std::string project;
  std::string uuid;
  std::string owner;
  JobState state = JobState::pending;
  std::string reason;  // Why it waits, or why it failed.
  int generation = 0;
  int replicas = 0;
  int npus = 0;
  int recoveries = 0;
  int retries_used = 0;
  std::optional<int> step;
  Time submitted;
  std::optional<Time> ended;
  JobKind kind = JobKind::ascend_job;
  std::optional<Time> started;
  NPUWARD_RECORD(JobSummary, name, project, uuid, owner, state, reason, generation, replicas, npus,
                 recoveries, retries_used, step, submitted, ended, kind, started)
};

struct JobDetail {
  static constexpr std::string_view type = "job";
  JobSummary summary;
  JobPolicy policy;
  std::vector<PodView> pods;         // The newest generation's members, also after the job ends.
  std::vector<PodView> standbys;     // Warm on other nodes, and not members.
  std::vector<PodView> former_pods;  // Members of earlier generations, oldest first; their logs remain.
  std::vector<Incident> incidents;
  std::vector<JobEvent> events;
  Framework framework = Framework::pytorch;
  std::vector<Role> roles;  // For those who may control the job. Secrets are named, never shown.
  Topology topology;
  BatchOptions batch;
  std::string rendezvous;  // The newest generation's, as "address:port".
  NPUWARD_RECORD(JobDetail, summary, policy, pods, standbys, former_pods, incidents, events, framework, roles,
                 topology, batch, rendezvous)
};

struct JobList {
  static constexpr std::string_view type = "jobs";
  std::vector<JobSummary> jobs;
  NPUWARD_RECORD(JobList, jobs)
};

// An operator's word that a node takes no new job. Under `drain`, its jobs move too. A node in `reserve` is a
// spare, open only to jobs that have already run.
enum class HoldKind { cordon, drain, reserve };
NPUWARD_NAMES(HoldKind, "cordon", "drain", "reserve")

using Labels = std::map<std::string, std::string>;

struct Hold {
  HoldKind kind = HoldKind::cordon;
  std::string by;
  std::string reason;
  Time since;
  NPUWARD_RECORD(Hold, kind, by, reason, since)
};

// Word that nothing runs on a silent node, so that its replicas can be replaced.
struct Fence {
  std::string by;
  std::string reason;
  Time since;
  NPUWARD_RECORD(Fence, by, reason, since)
};

struct NodeView {
  std::string name;
  NodeState state = NodeState::unknown;
  std::string reason;
  int capacity = 0;     // Chips.
  int allocatable = 0;  // Chips fit for jobs, in use or not, as Kubernetes counts them.
  int allocated = 0;
  std::vector<std::string> jobs;
  std::vector<ChipHealth> chips;
  std::vector<Fault> faults;
  std::optional<Hold> hold;
  bool observed = false;
  std::string address;
  Labels labels;
  std::optional<Time> last_heard;
  std::optional<Fence> fence;
  NPUWARD_RECORD(NodeView, name, state, reason, capacity, allocatable, allocated, jobs, chips, faults, hold,
                 observed, address, labels, last_heard, fence)
};

enum class BreakerState { closed, tripped, paused, off };
NPUWARD_NAMES(BreakerState, "closed", "tripped", "paused", "off")

struct BreakerView {
  static constexpr std::string_view type = "breaker";
  BreakerState state = BreakerState::closed;
  std::string reason;
  int limit = 0;  // Nodes in one window.
  Duration window{};
  std::vector<std::string> evicted;  // Within the window.
  std::vector<std::string> held;     // Nodes whose jobs have faults that are not being acted on.
  NPUWARD_RECORD(BreakerView, state, reason, limit, window, evicted, held)
};

struct NodeList {
  static constexpr std::string_view type = "nodes";
  std::vector<NodeView> nodes;
  BreakerView breaker;
  NPUWARD_RECORD(NodeList, nodes, breaker)
};

struct SecretView {
  std::string name;
  std::vector<std::string> keys;
  NPUWARD_RECORD(SecretView, name, keys)
};

// A project exists as soon as a job names it: open to every user, and with no quota.
struct ProjectView {
  std::string name;
  std::optional<int> quota;          // NPUs.
  int allocated = 0;                 // To members of its jobs, and their standbys.
  std::vector<std::string> members;  // None: every user may submit, and controls their own jobs.
  std::vector<SecretView> secrets;
  NPUWARD_RECORD(ProjectView, name, quota, allocated, members, secrets)
};

struct ProjectList {
  static constexpr std::string_view type = "projects";
  std::vector<ProjectView> projects;
  NPUWARD_RECORD(ProjectList, projects)
};

struct ClusterEvent {
  std::int64_t id = 0;  // Grows.
  std::string project;  // Of a job's event.
  std::string job;
  std::string node;  // Of a node's event.
  JobEvent event;
  NPUWARD_RECORD(ClusterEvent, id, project, job, node, event)
};

struct EventList {
  static constexpr std::string_view type = "events";
  std::vector<ClusterEvent> events;  // Oldest first.
  NPUWARD_RECORD(EventList, events)
};

struct AuditEntry {
  Time time;
  std::string actor;
  Access role = Access::viewer;
  std::string action;
  std::string outcome;  // "done" or "refused". "asked" if the controller stopped before it answered.
  std::string answer;
  NPUWARD_RECORD(AuditEntry, time, actor, role, action, outcome, answer)
};

struct AuditList {
  static constexpr std::string_view type = "audit";
  std::vector<AuditEntry> entries;  // Oldest first.
  NPUWARD_RECORD(AuditList, entries)
};

struct EncodedRecording {
  static constexpr std::string_view type = "recording";
  std::string bytes;  // A controller::Recording.
  NPUWARD_RECORD(EncodedRecording, bytes)
};

struct LogChunk {
  static constexpr std::string_view type = "log";
  std::string bytes;  // Empty at the end of the file.
  NPUWARD_RECORD(LogChunk, bytes)
};

struct Done {
  static constexpr std::string_view type = "done";
  std::string message;
  std::vector<std::string> warnings;
  NPUWARD_RECORD(Done, message, warnings)
};

struct Refused {
  static constexpr std::string_view type = "refused";
  std::string reason;
  NPUWARD_RECORD(Refused, reason)
};

using Reply =
    boost::mp11::mp_append<std::variant<Done, Refused, JobDetail, JobList, NodeList, LogChunk, BreakerView,
                                        ProjectList, EventList, AuditList, EncodedRecording>,
                           AccessReply>;

struct JobName {
  std::string project;
  std::string name;
  auto operator<=>(const JobName&) const = default;
  NPUWARD_RECORD(JobName, project, name)
};

// Each request names its answer. Any may be Refused. Done means that the change is stored.

struct SubmitJob {
  static constexpr std::string_view type = "submit";
  using Answer = Done;
  JobSpec spec;
  NPUWARD_RECORD(SubmitJob, spec)
};

struct CancelJob {
  static constexpr std::string_view type = "cancel";
  using Answer = Done;
  JobName job;
  bool force = false;  // SIGKILL at once.
  NPUWARD_RECORD(CancelJob, job, force)
};

struct SetProcessRecovery {
  static constexpr std::string_view type = "setProcessRecovery";
  using Answer = Done;
  JobName job;
  ProcessRecovery value = ProcessRecovery::on;
  NPUWARD_RECORD(SetProcessRecovery, job, value)
};

struct GetJob {
  static constexpr std::string_view type = "getJob";
  using Answer = JobDetail;
  JobName job;
  bool history = true;  // Without it: no events, and only the last incident.
  std::string uuid;     // Stands in for `job`, and also finds one whose name has been used again.
  NPUWARD_RECORD(GetJob, job, history, uuid)
};

struct ListJobs {
  static constexpr std::string_view type = "listJobs";
  using Answer = JobList;
  std::string project;  // Empty: all.
  NPUWARD_RECORD(ListJobs, project)
};

struct ListNodes {
  static constexpr std::string_view type = "listNodes";
  using Answer = NodeList;
  std::string name;  // Empty: all.
  NPUWARD_RECORD(ListNodes, name)
};

struct ReadLog {
  static constexpr std::string_view type = "readLog";
  using Answer = LogChunk;
  JobName job;
  std::string instance;
  std::optional<int> rank;  // Absent: all that the replica's command printed.
  std::int64_t offset = 0;
  NPUWARD_RECORD(ReadLog, job, instance, rank, offset)
};

struct InjectDrill {
  static constexpr std::string_view type = "injectDrill";
  using Answer = Done;
  std::string node;
  LogicId chip{};
  std::string code;
  Duration lasts = 5min;
  NPUWARD_RECORD(InjectDrill, node, chip, code, lasts)
};

struct HoldNode {
  static constexpr std::string_view type = "holdNode";
  using Answer = Done;
  std::string node;
  HoldKind kind = HoldKind::cordon;
  std::string reason;
  NPUWARD_RECORD(HoldNode, node, kind, reason)
};

struct FenceNode {
  static constexpr std::string_view type = "fenceNode";
  using Answer = Done;
  std::string node;
  std::string reason;
  bool run_command = false;  // Else the operator vouches for it.
  NPUWARD_RECORD(FenceNode, node, reason, run_command)
};

// Lifts the operator's hold.
struct ReleaseNode {
  static constexpr std::string_view type = "releaseNode";
  using Answer = Done;
  std::string node;
  NPUWARD_RECORD(ReleaseNode, node)
};

// Has the agent lift what it holds against a chip until an operator says so, or with no chip, against the
// host.
struct ReleaseIsolation {
  static constexpr std::string_view type = "releaseIsolation";
  using Answer = Done;
  std::string node;
  std::optional<LogicId> chip;
  NPUWARD_RECORD(ReleaseIsolation, node, chip)
};

// All of them, or none.
struct ReportFaults {
  static constexpr std::string_view type = "reportFaults";
  using Answer = Done;
  std::vector<OutsideFault> faults;
  NPUWARD_RECORD(ReportFaults, faults)
};

struct GetBreaker {
  static constexpr std::string_view type = "getBreaker";
  using Answer = BreakerView;
};

struct SetBreaker {
  static constexpr std::string_view type = "setBreaker";
  using Answer = Done;
  bool paused = false;
  NPUWARD_RECORD(SetBreaker, paused)
};

struct LabelNode {
  static constexpr std::string_view type = "labelNode";
  using Answer = Done;
  std::string node;
  Labels set;
  std::vector<std::string> remove;
  NPUWARD_RECORD(LabelNode, node, set, remove)
};

struct ListProjects {
  static constexpr std::string_view type = "listProjects";
  using Answer = ProjectList;
};

// For operators. It creates the project if need be.
struct EditProject {
  static constexpr std::string_view type = "editProject";
  using Answer = Done;
  std::string name;
  std::optional<int> quota;  // Absent: as it was. Negative: none.
  std::vector<std::string> add_members;
  std::vector<std::string> remove_members;
  bool remove = false;  // Its quota, members and secrets. Refused while it has a live job.
  NPUWARD_RECORD(EditProject, name, quota, add_members, remove_members, remove)
};

// For the project's members, and operators.
struct SetSecret {
  static constexpr std::string_view type = "setSecret";
  using Answer = Done;
  std::string project;
  std::string name;
  Environment values;  // By key, replacing all that it had. None: delete it.
  NPUWARD_RECORD(SetSecret, project, name, values)
};

// The newest `limit` events that match all that is given.
struct ListEvents {
  static constexpr std::string_view type = "listEvents";
  using Answer = EventList;
  std::string project;
  std::string job;
  std::string node;
  std::int64_t after = 0;
  int limit = 50;  // At most 10,000.
  NPUWARD_RECORD(ListEvents, project, job, node, after, limit)
};

struct ListAudit {
  static constexpr std::string_view type = "listAudit";
  using Answer = AuditList;
  std::string actor;  // Empty: all.
  int limit = 50;     // The newest; at most 5,000.
  NPUWARD_RECORD(ListAudit, actor, limit)
};

struct GetRecording {
  static constexpr std::string_view type = "getRecording";
  using Answer = EncodedRecording;
  JobName job;
  std::optional<int> incident;  // Absent: the latest.
  NPUWARD_RECORD(GetRecording, job, incident)
};

using Request = boost::mp11::mp_append<
    std::variant<SubmitJob, CancelJob, SetProcessRecovery, GetJob, ListJobs, ListNodes, ReadLog, InjectDrill,
                 HoldNode, ReleaseNode, ReleaseIsolation, ReportFaults, GetBreaker, SetBreaker, LabelNode,
                 ListProjects, EditProject, SetSecret, ListEvents, FenceNode, ListAudit, GetRecording>,
    AccessRequest>;

}  // namespace npuward
