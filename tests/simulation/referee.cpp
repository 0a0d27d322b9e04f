#include "tests/simulation/referee.h"

#include <fmt/format.h>

#include <algorithm>

#include "recovery/controller/replay.h"

namespace npuward::simulation {
namespace {

using controller::InstanceRecord;
using controller::JobRecord;
using controller::Phase;

constexpr Duration two_beats = 2s;

int number_of(const std::string& instance) { return std::stoi(instance.substr(instance.rfind('-') + 1)); }
int incidents_of(const JobRecord& job) { return job.incident ? job.incident->number : 0; }
bool has_open_incident(const JobRecord& job) {
  return job.incident && job.incident->outcome == IncidentOutcome::open;
}

void check_no_false_success(const JobRecord& job, const Training& training) {
  forbid(job.verdict && job.verdict->state == JobState::succeeded && !training.has_finished(),
         Rule::no_false_success, "a job succeeded without finishing");
}

void check_commits_hold(const JobRecord& before, const JobRecord& job, const Training& training) {
  forbid(job.commit < before.commit, Rule::commits_hold, "the recorded commit went back");
  forbid(job.commit && job.commit->step > training.checkpoint(), Rule::commits_hold,
         "a step is recorded that was never committed");
  for (const InstanceRecord& instance : job.instances) {
    const Directive& order = instance.directive;
    forbid(order.goal == Goal::train && order.generation.number > before.generation.number &&
               order.commit < before.commit,
           Rule::commits_hold, "a generation is not told of the last commit");
  }
}

void check_all_is_bounded(const JobRecord& job) {
  const JobPolicy& policy = job.spec.policy;
  forbid(job.budgets.retries_used > policy.fault_retry_times, Rule::all_is_bounded,
         "a job has used more retries than it has");
  forbid(policy.backoff_limit > 0 && job.budgets.reschedules > policy.backoff_limit, Rule::all_is_bounded,
         "a job was rescheduled beyond its backoffLimit");
  forbid(job.recovery.rounds > 9, Rule::all_is_bounded, "a rung goes on for ever");
  forbid(std::ssize(job.instances) > 2 * replica_count(job.spec) + policy.standby_replicas,
         Rule::all_is_bounded, "a job's instances pile up");
}

}  // namespace

void Referee::on_job_fault(const std::string& job) {
  JobTruth& truth = jobs_[job];
  ++truth.own_faults;
  truth.last_harm = std::max(truth.last_harm, timeline_.now());
}

void Referee::on_node_harm(const std::string& node, Time until, bool looks_like_a_bug) {
  NodeTruth& truth = nodes_[node];
  if (until == Time::max()) {
    ++truth.harms_under_way;
  } else {
    truth.harmed_until = std::max(truth.harmed_until, until);
  }
  bug_like_harms_ += looks_like_a_bug ? 1 : 0;
}

void Referee::on_node_harm_ended(const std::string& node) {
  --nodes_[node].harms_under_way;
  on_node_harm(node, timeline_.now());
}

void Referee::on_step(const std::string& job, const JobRecord& stored, const Training& training) {
  if (stored.phase != Phase::training || stored.generation.number != training.generation()) return;
  JobTruth& truth = jobs_[job];
  if (truth.calm_generation == training.generation() || std::ssize(stored.pods) < replica_count(stored.spec))
    return;
  truth.calm_generation = training.generation();
  truth.calm_since = training.up_since();
  truth.nodes.clear();
  for (const InstanceRecord& instance : stored.instances) truth.nodes.insert(instance.node);
}

bool Referee::may_be_disturbed(const JobTruth& job) {
  return !knows_every_harm || job.last_harm >= job.calm_since ||
         std::ranges::any_of(job.nodes, [&](const std::string& name) {
           return nodes_[name].harms_under_way > 0 || nodes_[name].harmed_until >= job.calm_since;
         });
}

bool Referee::is_heard(const std::string& node) {
  return !nodes_[node].hung_up && timeline_.now() - nodes_[node].last_report < two_beats;
}

void Referee::on_controller_start() {
  for (auto& [name, node] : nodes_) {
    node.newest = {};
    node.known_until = {};
    node.operators_fences = 0;
  }
  for (auto& [name, job] : jobs_) job.instances_made.reset();
  evicted_.clear();
}

void Referee::on_node_report(const controller::NodeReported& reported) {
  NodeTruth& node = nodes_[reported.node];
  const Stamp stamp = reported.report.stamp;
  if (stamp.life == node.newest.life && stamp <= node.newest) return;
  const bool is_unknown = reported.report.health.state == NodeState::unknown;
  // An agent whose clock was set back may not be believed yet.
  if (stamp < node.newest) {
    node.has_seemed_lost = true;
    if (!is_unknown) node.known_until = Time::max();
    return;
  }
  node.has_seemed_lost |= node.last_report != Time{} && !is_heard(reported.node);
  node.newest = stamp;
  node.last_report = timeline_.now();
  node.hung_up = false;
  node.known_until = is_unknown ? std::min(node.known_until, timeline_.now()) : Time::max();
}

void Referee::on_controller_event(const controller::Event& event) {
  if (const auto* reported = std::get_if<controller::NodeReported>(&event)) return on_node_report(*reported);
  if (const auto* closed = std::get_if<controller::NodeDisconnected>(&event)) {
    NodeTruth& node = nodes_[closed->node];
    node.hung_up = node.hung_up || is_heard(closed->node);
    node.has_seemed_lost = true;
    node.newest = {};
  } else if (const auto* persisted = std::get_if<controller::Persisted>(&event)) {
    if (persisted->succeeded && persisted->key.starts_with("job/"))
      jobs_[persisted->key.substr(4)].write_acknowledged = timeline_.now();
  } else if (const auto* asked = std::get_if<controller::Asked>(&event)) {
    breaker_was_set_ |= std::holds_alternative<SetBreaker>(asked->request);
    const auto* fence = std::get_if<FenceNode>(&asked->request);
    if (fence != nullptr && fence->run_command) ++nodes_[fence->node].operators_fences;
  }
}

// Rule 2, of the controller.
void Referee::on_persist(const JobRecord& job) {
  JobTruth& truth = jobs_[job.uuid];
  const Time now = timeline_.now();
  // A decision is written at once, unless an earlier write is in its way.
  const bool was_free = truth.write_acknowledged >= truth.last_write && truth.write_acknowledged < now;
  const Time decided_since = was_free ? now : truth.last_write;
  const int made_before = truth.instances_made.value_or(job.instances_made);
  for (const InstanceRecord& instance : job.instances) {
    truth.nodes.insert(instance.node);
    forbid(number_of(instance.id) > made_before && nodes_[instance.node].known_until < decided_since,
           Rule::unknown_is_unknown, "a replica was placed on a node whose health is unknown");
  }
  truth.instances_made = job.instances_made;
  truth.last_write = now;
}

// Rule 2, of the agent.
void Referee::on_report(const NodeReport& report, const std::optional<NodeHealth>& probed,
                        const NodeHealth& last_known) {
  forbid(report.health.state != NodeState::unknown && !probed, Rule::unknown_is_unknown,
         "an agent gave a verdict before its first probe");
  forbid(!probed && report.health.chips != last_known.chips, Rule::unknown_is_unknown,
         "a restart made an agent forget faults");
}

void Referee::on_store(const controller::StoredRecord& before, const controller::Persist& persist,
                       const Training* training) {
  forbid(before.version + 1 != persist.stored.version, Rule::persist_then_send,
         "a compare-and-swap would conflict");
  const auto* job = std::get_if<JobRecord>(&persist.stored.record);
  if (job == nullptr || training == nullptr) return;
  const auto& previous = std::get<JobRecord>(before.record);
  check_training_outlives_us(previous, *job);
  check_one_charge(*job);
  check_no_false_success(*job, *training);
  check_commits_hold(previous, *job, *training);
  check_all_is_bounded(*job);
  check_breaker_holds(previous, *job);
  check_all_is_explained(*job, persist.closed_incidents);
}

void Referee::check_training_outlives_us(const JobRecord& before, const JobRecord& job) {
  const JobTruth& truth = jobs_[job.uuid];
  const bool is_disturbed =
      incidents_of(job) > incidents_of(before) || job.generation.number > truth.calm_generation;
  forbid(is_disturbed && !may_be_disturbed(truth), Rule::training_outlives_us,
         "a job was disturbed, though nothing had harmed it");
}

void Referee::on_signal(const std::string& job, const Rank& rank) {
  const JobTruth& truth = jobs_[job];
  forbid(rank->state == RankProcess::State::training && rank->generation == truth.calm_generation &&
             !may_be_disturbed(truth),
         Rule::training_outlives_us, "a rank was signalled, though nothing had harmed its job");
}

void Referee::check_one_charge(const JobRecord& job) {
  forbid(job.budgets.retries_used < 0, Rule::one_charge, "a job was refunded more than it was charged");
  if (!knows_every_harm) return;
  const int faults = jobs_[job.uuid].own_faults + bug_like_harms_;
  const bool is_final = !has_open_incident(job) && !job.budgets.probe_awaited;
  forbid(is_final && job.budgets.retries_used > faults, Rule::one_charge,
         "a job was charged more often than it was at fault");
  const bool ran_out = job.verdict && job.verdict->reason.ends_with("retries used");
  forbid(ran_out && faults <= job.spec.policy.fault_retry_times, Rule::one_charge,
         "a job ran out of retries that it should have had");
  if (!job.recovery.hardware || !job.incident) return;
  const NodeTruth& blamed = nodes_[job.incident->node];
  forbid(blamed.harms_under_way == 0 && blamed.harmed_until == Time{} && !blamed.has_seemed_lost &&
             is_heard(job.incident->node),
         Rule::one_charge, "a sound node was blamed");
}

void Referee::count_eviction(const std::string& node) {
  if (!settings_.breaker.enabled || breaker_was_set_ || !knows_every_harm) return;
  evicted_.insert(node);
  forbid(std::ssize(evicted_) > settings_.breaker.nodes, Rule::breaker_holds,
         "more nodes were evicted than the breaker allows");
}

void Referee::check_breaker_holds(const JobRecord& before, const JobRecord& job) {
  // A crash on the very node bears its fault out, whatever the breaker says.
  if (incidents_of(job) == incidents_of(before) || jobs_[job.uuid].own_faults + bug_like_harms_ > 0) return;
  if (job.incident && job.incident->rule.starts_with("subHealthyStrategy") && !job.incident->drill)
    count_eviction(job.incident->node);
}

void Referee::check_all_is_explained(const JobRecord& job, const std::vector<Incident>& closed) {
  std::set<int>& kept = jobs_[job.uuid].closed_incidents;
  for (const Incident& incident : closed) {
    kept.insert(incident.number);
    forbid(incident.cause.empty() || incident.rule.empty() || incident.actor.empty(), Rule::all_is_explained,
           "an incident lacks its cause, rule or actor");
    forbid(incident.outcome == IncidentOutcome::recovered &&
               (incident.strategy.empty() || incident.stages.empty()),
           Rule::all_is_explained, "a recovery lacks its strategy or its stages");
  }
  forbid(std::ssize(kept) < incidents_of(job) - (has_open_incident(job) ? 1 : 0), Rule::all_is_explained,
         "a closed incident is not stored");
  forbid(job.ended && has_open_incident(job), Rule::all_is_explained, "a job ended with its incident open");
  const bool is_interrupted = job.phase == Phase::stopping || job.phase == Phase::dumping;
  forbid(is_interrupted && !job.verdict && !has_open_incident(job), Rule::all_is_explained,
         "a job is stopped with no incident");
}

// Rule 5. The store may be one write ahead of an order, never behind it.
void Referee::on_order(const InstanceOrder& order, const JobRecord& stored) const {
  const auto instance = std::ranges::find(stored.instances, order.instance, &InstanceRecord::id);
  const bool is_recorded = instance != stored.instances.end();
  const bool is_early = order.directive.goal >= Goal::release ? is_recorded
                        : is_recorded                         ? instance->revision < order.revision
                                      : number_of(order.instance) > stored.instances_made;
  forbid(is_early, Rule::persist_then_send, "an order was sent before it was stored");
}

void Referee::on_answer(const Request& request, const Principal& principal, const Reply& reply,
                        const JobRecord& stored) const {
  if (!std::holds_alternative<Done>(reply)) return;
  forbid(std::holds_alternative<SubmitJob>(request) && stored.uuid.empty(), Rule::persist_then_send,
         "a job was accepted before it was stored");
  forbid(std::holds_alternative<CancelJob>(request) && !stored.verdict, Rule::persist_then_send,
         "a cancellation was confirmed before it was stored");
  forbid(knows_every_harm && principal.access != Access::cluster_operator, Rule::closed_by_default,
         "a stranger's request was granted");
}

void Referee::on_recording(const controller::Recording& recording) const {
  if (!replays_recordings) return;
  const auto policies = controller::policies_of(recording);
  if (!policies) throw Violation(Rule::recordings_replay, policies.error());
  const auto difference = controller::replay(recording, *policies).difference;
  if (!difference) return;
  throw Violation(Rule::recordings_replay,
                  fmt::format("{} into incident {}, [{}] became [{}]", format_duration(difference->seconds),
                              recording.incident, fmt::join(difference->recorded, "; "),
                              fmt::join(difference->replayed, "; ")));
}

void Referee::on_fence_command(const std::string& node, const std::map<std::string, Training>& trainings) {
  NodeTruth& truth = nodes_[node];
  if (truth.operators_fences > 0) return void(--truth.operators_fences);
  forbid(truth.hung_up || is_heard(node), Rule::training_outlives_us,
         "a node is powered off that answers, or whose agent has only ended");
  for (const auto& [name, training] : trainings) {
    const std::set<std::string> nodes = training.nodes_making_progress();
    forbid(nodes.contains(node) &&
               std::ranges::any_of(nodes, [this](const auto& peer) { return is_heard(peer); }),
           Rule::one_live_copy,
           "a silent node is powered off, though its peers show that its job progresses");
  }
  count_eviction(node);
}

void Referee::check_settled(const JobRecord& job, const Training& training) {
  if (!job.ended || !job.verdict)
    throw Violation(Rule::jobs_settle, fmt::format("{} is still {}", job.uuid, name_of(job.phase)));
  check_no_false_success(job, training);
  const auto& [state, reason] = *job.verdict;
  const bool is_out_of_budget = reason.ends_with("retries used") || reason.ends_with("reached");
  const bool is_right = state == JobState::cancelled ? jobs_[job.uuid].last_harm == Time::max()
                                                     : state == JobState::succeeded || is_out_of_budget;
  if (!is_right)
    throw Violation(Rule::jobs_settle, fmt::format("{} is {}: {}", job.uuid, name_of(state), reason));
}

}  // namespace npuward::simulation
