#pragma once

#include <functional>

#include "recovery/controller/fleet.h"

namespace npuward::controller {

// What a decision adds to a job's history.
struct Chronicle {
  std::vector<JobEvent> events;
  std::vector<Incident> incidents;
};

// A job's record beside what its nodes report, for the span of one decision.
class Job {
 public:
  Job(Time at, JobRecord& job, Fleet& nodes, Chronicle& chronicle)
      : now(at), record(job), policy(job.spec.policy), fleet(nodes), chronicle_(chronicle) {}

  const Time now;
  JobRecord& record;
  const JobPolicy& policy;
  Fleet& fleet;

  std::string held_back_by;          // A job that has to be placed before this one.
  bool lacks_nodes = false;          // It has just asked for nodes in vain.
  std::set<int> replicas_asked_for;  // As pods.
  bool has_tended_spares = false;

  // Pointers last until the next acquire or release.
  [[nodiscard]] std::vector<InstanceRecord*> with_duty(Duty duty) const;
  [[nodiscard]] std::vector<InstanceRecord*> members() const { return with_duty(Duty::member); }
  // Null if the job has none with that id.
  [[nodiscard]] InstanceRecord* find_instance(const std::string& id) const;
  [[nodiscard]] Node& node_of(const InstanceRecord& instance) const {
    return fleet.enlist(now, instance.node);
  }
  [[nodiscard]] bool is_silent(const InstanceRecord& instance) const {
    return node_of(instance).contact == Contact::silent;
  }
  [[nodiscard]] bool is_fenced(const InstanceRecord& instance) const;
  // Word from its node may be a moment away: the controller or its agent may only have restarted.
  [[nodiscard]] bool is_awaited(const InstanceRecord& instance) const;
  [[nodiscard]] bool any_member(const std::function<bool(const InstanceRecord&)>& holds) const;
  [[nodiscard]] bool awaits_a_member() const;

  // The last word on its current attempt, however old. Blank if there is none.
  [[nodiscard]] const InstanceStatus& last_status(const InstanceRecord& instance) const;
  // Null unless its node is heard, and the launcher has taken up the latest order or is gone.
  [[nodiscard]] const InstanceStatus* fresh_status(const InstanceRecord& instance) const;
  [[nodiscard]] bool all_members(const std::function<bool(const InstanceStatus&)>& holds) const;
  [[nodiscard]] bool any_rank(const std::function<bool(const RankStatus&)>& holds) const;
  [[nodiscard]] bool has_succeeded(const InstanceRecord& instance) const {
    // A launcher that is gone may have left the outcome of an earlier attempt.
    const InstanceStatus& status = last_status(instance);
    return status.succeeded && status.attempt == instance.directive.attempt;
  }
  [[nodiscard]] bool any_has_succeeded() const;
  // A replica has succeeded, and under the job's successPolicy that is enough.
  [[nodiscard]] bool one_success_suffices() const;
  [[nodiscard]] bool runs_for_ever() const {
    return record.spec.roles.front().restart_policy == RestartPolicy::always;
  }
  // The ranks run the trainer library, and none has finished with it.
  [[nodiscard]] bool obeys_orders() const;
  [[nodiscard]] std::optional<int> step() const;
  [[nodiscard]] bool is_pinned() const { return record.spec.ranks.has_value(); }

  // Instances for all of `replicas` or for none. They are ready once their launchers report.
  Result<> acquire(const std::vector<int>& replicas, Duty duty);
  // That acquire has failed says nothing yet: a node has still to report, or a pod to start.
  [[nodiscard]] bool may_yet_acquire() const;
  std::string new_instance_id() { return record.uuid + '-' + std::to_string(++record.instances_made); }
  void release_if(const std::function<bool(const InstanceRecord&)>& should_go);
  static void direct(InstanceRecord& instance, const Directive& directive);
  static void direct(InstanceRecord& instance, Goal goal);

  void enter(Phase phase);
  // Whether the time has come. If not, the job is looked at again when it does.
  bool reached(Time deadline);
  [[nodiscard]] Time wake() const { return wake_; }

  void note(std::string reason, std::string message) {
    say(EventKind::normal, std::move(reason), std::move(message));
  }
  void warn(std::string reason, std::string message) {
    say(EventKind::warning, std::move(reason), std::move(message));
  }
  void wait_for(const std::string& what);
  // True once for each key in a generation.
  bool first_time(const std::string& key);

  [[nodiscard]] Incident* open_incident() const;
  void begin_incident(Incident incident);
  void end_stage(std::string name);
  void close_incident(IncidentOutcome outcome);

 private:
  Result<std::vector<InstanceRecord>> place_on_nodes(const std::vector<int>& replicas, Duty duty);
  void remember_ranks(const InstanceRecord& instance);
  void say(EventKind kind, std::string reason, std::string message);

  Chronicle& chronicle_;
  Time wake_ = Time::max();
};

// "rank 3", "ranks 0-3, 6"
std::string describe_ranks(std::vector<int> ranks);

}  // namespace npuward::controller
