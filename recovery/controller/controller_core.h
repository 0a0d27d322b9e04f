#pragma once

// The controller's decisions. Decisions change a working copy of each record; orders, answers and history
// follow only from the copy that is known to be stored.

#include "config/settings.h"
#include "recovery/controller/advisories.h"
#include "recovery/controller/recording.h"

namespace npuward::controller {

struct NodeReported {
  std::string node;
  NodeReport report;
};
struct NodeDisconnected {
  std::string node;
};
struct Asked {
  Ticket ticket = 0;
  Principal principal;
  Request request;
  std::string fresh_uuid;  // For a job that this may create.
};
struct Persisted {
  std::string key;
  bool succeeded = false;
};
struct FenceEnded {
  std::string node;
  std::string problem;  // Empty: the command succeeded.
};
// These three come from the Kubernetes API, and may be repeated.
struct JobApplied {
  std::string uuid;
  JobSpec spec;
};
struct JobDeleted {
  std::string uuid;
};
struct PodsChanged {
  std::string job;
  std::map<std::string, PodPlace> places;  // By instance.
};
using Event = std::variant<NodeReported, NodeDisconnected, Asked, Persisted, FenceEnded, JobApplied,
                           JobDeleted, PodsChanged>;

// Compare and swap: version N replaces only version N - 1.
struct Persist {
  std::string key;
  StoredRecord stored;
  // Stored with it or not at all, since a job's record holds only its latest incident.
  std::vector<Incident> closed_incidents;
};
struct ForgetJob {
  std::string key;
  std::string job;
};
struct RunFenceCommand {
  std::string node;
  std::string address;
};
struct Send {
  std::string node;
  ToAgent message;
};
struct Answer {
  Ticket ticket = 0;
  Reply reply;
  bool add_history = false;
};
struct ReadEvents {
  Ticket ticket = 0;
  ListEvents request;
};
struct ReadAudit {
  Ticket ticket = 0;
  ListAudit request;
};
struct KeepRecording {
  std::string job;
  std::shared_ptr<const Recording> recording;
};
struct ReadRecording {
  Ticket ticket = 0;
  std::string job;
  int incident = 0;
  std::shared_ptr<const Recording> under_way;  // Then the store does not have it yet.
};
struct AppendHistory {
  std::string job;
  JobName name;
  Chronicle chronicle;
};
struct NodeChanged {
  std::string node;
  NodeHealth health;
  Time time;
};
struct BreakerChanged {
  BreakerRecord record;
};
// It is stored.
struct KeyChanged {
  KeyRecord record;
};
using Action =
    std::variant<Persist, ForgetJob, RunFenceCommand, Send, Answer, ReadEvents, ReadAudit, KeepRecording,
                 ReadRecording, AppendHistory, NodeChanged, BreakerChanged, KeyChanged>;

class Core {
 public:
  struct Start {
    std::int64_t term = 1;
    Duration node_timeout = 10s;
    BreakerSettings breaker;
    HistorySettings history;
    bool observe = false;
    bool can_fence = false;
    bool in_kubernetes = false;
    bool serves_one_run = false;  // Inside `npuward run`.
    std::vector<std::string> nodes;
    std::map<std::string, Principal> principals;  // Those of the settings, by public key.
    std::vector<StoredRecord> records;
  };
  Core(Time now, const Start& start);

  void handle(Time now, Event event);
  [[nodiscard]] std::vector<Action> decide(Time now);
  [[nodiscard]] Time next_deadline() const;
  // For decisions about pods that others own, which share the nodes and the breaker.
  Fleet& fleet() { return fleet_; }

 private:
  // One record's way to the store, and what is held back until it gets there.
  struct Journal {
    std::int64_t version = 0;
    std::optional<Record> in_flight;
    Time retry_at;
    std::vector<Action> held;
    std::vector<Action> held_for_flight;
  };
  struct JobEntry {
    JobRecord record;
    std::optional<JobRecord> stored;
    SlowRanks slow;
    std::optional<Recorder> recorder;                        // While an incident is open.
    std::multimap<std::string, std::size_t> stored_by_node;  // Positions in stored->instances.

    void set_stored(JobRecord job);
  };
  struct Sent {
    int revision = 0;
    Time at;
  };

  void on(NodeReported& reported);
  void on(NodeDisconnected& disconnected);
  void on(Asked& asked);
  void on(Persisted& persisted);
  void on(FenceEnded& ended);
  void on(JobApplied& applied);
  void on(JobDeleted& deleted);
  void on(PodsChanged& changed);
  JobEntry& admit(JobRecord job);
  void notice_own_stall(Time now);

  // `act` is what a request does to the job.
  void look_at(JobEntry& entry, const std::function<void(Job&)>& act = {});
  void record_inputs(JobEntry& entry, const Job& job, const Recorder::Inputs& before);
  void forget_old_jobs();
  void notice_node_changes();
  void advance_jobs();
  void reconsider_waiting_jobs();
  [[nodiscard]] std::string job_ahead_of(const JobRecord& job) const;
  void persist_changes();
  Journal& journal_of(const JobRecord& job) { return change("job/" + job.uuid); }
  Journal& journal_of(const NodeRecord& node) { return change("node/" + node.name); }
  Journal& journal_of(const BreakerRecord& /*breaker*/) { return change("breaker"); }
  Journal& journal_of(const ProjectRecord& project) { return change("project/" + project.name); }
  Journal& journal_of(const KeyRecord& key) { return change("key/" + key.id); }
  Journal& change(const std::string& key);
  Record working_copy(const std::string& key);
  void send_orders(const Node& node);
  void send_order(const Node& node, const InstanceOrder& order);

  // In the *_requests.cpp files. No reply: it comes later.
  using Served = Result<std::optional<Reply>>;
  static Result<> require(const Principal& principal, Access needed);
  Result<Node*> find_node_as_operator(const Asked& asked, const std::string& name);
  [[nodiscard]] BreakerView view_breaker() const;
  [[nodiscard]] Result<> require_control(const Principal& principal, const JobRecord& job) const;
  Result<JobEntry*> find_job(const JobName& name);
  Result<JobEntry*> find_own_live_job(const Asked& asked, const JobName& name);
  Served serve(const Asked& asked, const SubmitJob& request);
  Served serve(const Asked& asked, const CancelJob& request);
  Served serve(const Asked& asked, const SetProcessRecovery& request);
  Served serve(const Asked& asked, const GetJob& request);
  Served serve(const Asked& asked, const ListJobs& request);
  Served serve(const Asked& asked, const ListNodes& request);
  Served serve(const Asked& asked, const ReadLog& request);
  Served serve(const Asked& asked, const InjectDrill& request);
  Served serve(const Asked& asked, const HoldNode& request);
  Served serve(const Asked& asked, const ReleaseNode& request);
  Served serve(const Asked& asked, const ReleaseIsolation& request);
  Served serve(const Asked& asked, const ReportFaults& request);
  Served serve(const Asked& asked, const GetBreaker& request);
  Served serve(const Asked& asked, const SetBreaker& request);
  Served serve(const Asked& asked, const LabelNode& request);
  Served serve(const Asked& asked, const ListEvents& request);
  Served serve(const Asked& asked, const ListProjects& request);
  Served serve(const Asked& asked, const EditProject& request);
  Served serve(const Asked& asked, const SetSecret& request);
  Served serve(const Asked& asked, const FenceNode& request);
  Served serve(const Asked& asked, const ListAudit& request);
  Served serve(const Asked& asked, const GetRecording& request);
  Served serve(const Asked& asked, const AccessRequest& request);
  [[nodiscard]] std::vector<JobDetail> unknown_jobs() const;
  [[nodiscard]] std::optional<JobDetail> find_unknown_job(const JobName& name,
                                                          const std::string& uuid = "") const;
  Served end_unknown_job(const Asked& asked, const CancelJob& request, const JobSummary& job);

  Time now_;
  Time next_round_;
  Time next_sweep_;
  bool serves_one_run_;
  bool in_kubernetes_;
  HistorySettings history_;
  Stamp stamp_;
  Fleet fleet_;
  Keyring keyring_;
  std::map<std::string, JobEntry> jobs_;
  std::map<JobName, std::string> newest_by_name_;
  std::set<std::string> live_jobs_;
  std::set<std::pair<Time, std::string>> ended_jobs_;  // With no instance left.
  std::set<std::string> due_jobs_;
  std::set<std::string> first_in_line_;  // Waiting for nodes, and would fit if others made way.
  std::map<std::string, Time> wakes_;
  std::map<std::string, Journal> journals_;
  std::set<std::string> unsaved_;
  std::map<Ticket, std::size_t> records_awaited_;  // For answers that are held by several journals.
  BreakerState announced_breaker_ = BreakerState::closed;
  std::set<std::string> nodes_to_order_;
  std::map<std::string, std::map<std::string, Sent>> sent_;  // By node, then instance.
  std::map<std::string, std::pair<NodeState, std::string>> announced_;
  std::vector<Action> actions_;
};

}  // namespace npuward::controller
