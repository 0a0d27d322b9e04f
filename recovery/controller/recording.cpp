#include "recovery/controller/recording.h"

#include <fmt/format.h>

#include <algorithm>

#include "recovery/controller/placement.h"

namespace npuward::controller {
namespace {

constexpr std::size_t spares_recorded = 16;
constexpr std::size_t size_limit = 4000;
constexpr std::size_t size_of_a_job = 400;

// "replica 3", "replicas 0-3, 6"
std::string describe_replicas(std::vector<int> replicas) {
  return "replica" + describe_ranks(std::move(replicas)).substr(std::string_view("rank").size());
}

std::string describe_order(const InstanceRecord& instance) {
  const Directive& order = instance.directive;
  std::string text(name_of(order.goal));
  if (order.goal == Goal::train) text += fmt::format(" in generation {}", order.generation.number);
  if (!order.replace_pids.empty()) text += fmt::format(", with {} new rank(s)", order.replace_pids.size());
  return instance.duty == Duty::member ? text : fmt::format("{} as a {}", text, name_of(instance.duty));
}

void add_incident_changes(const JobRecord& before, const JobRecord& after,
                          std::vector<std::string>& decisions) {
  if (!after.incident) return;
  const Incident& now = *after.incident;
  const Incident was =
      before.incident && before.incident->number == now.number ? *before.incident : Incident{};
  if (now.strategy != was.strategy) decisions.push_back("use " + now.strategy);
  if (now.charged != was.charged) decisions.emplace_back(now.charged ? "spend a retry" : "refund the retry");
  if (now.outcome != was.outcome)
    decisions.push_back(fmt::format("close the incident as {}", name_of(now.outcome)));
}

// Of other jobs, only the chips that they hold.
Node as_recorded(Node node, const std::string& job) {
  for (InstanceStatus& status : node.report.instances) {
    if (status.job != job)
      status = {.instance = status.instance, .job = status.job, .chips = status.chips, .phase = status.phase};
  }
  std::erase_if(node.claims, [&](const auto& claim) { return claim.second.job == job; });
  return node;
}

bool differ_for_decisions(const Node& earlier, Node later) {
  later.last_heard = earlier.last_heard;
  later.report.stamp = earlier.report.stamp;
  later.report.health = earlier.report.health;
  if (same_verdict(later.health, earlier.health)) later.health = earlier.health;
  return later != earlier;
}

}  // namespace

std::vector<std::string> decisions_between(const JobRecord& before, const JobRecord& after) {
  std::vector<std::string> decisions;
  add_incident_changes(before, after, decisions);
  std::map<std::string, const InstanceRecord*> earlier;
  for (const InstanceRecord& instance : before.instances) earlier[instance.id] = &instance;
  std::map<std::string, std::vector<int>> orders;
  for (const InstanceRecord& instance : after.instances) {
    const auto was = earlier.extract(instance.id);
    if (!was) decisions.push_back(fmt::format("take {} for replica {}", instance.node, instance.replica));
    if (instance.directive != (was ? was.mapped()->directive : Directive{}))
      orders[describe_order(instance)].push_back(instance.replica);
  }
  for (const auto& [id, instance] : earlier)
    decisions.push_back(fmt::format("let go of replica {} on {}", instance->replica, instance->node));
  for (const auto& [order, replicas] : orders)
    decisions.push_back(fmt::format("order {} to {}", describe_replicas(replicas), order));
  if (after.ended && !before.ended && after.verdict)
    decisions.push_back(fmt::format("end the job as {}", name_of(after.verdict->state)));
  return decisions;
}

void Recorder::begin(const Job& job) {
  const Fleet& fleet = job.fleet;
  recording_ = {.observe = fleet.observes_all(),
                .can_fence = fleet.can_fence(),
                .breaker = fleet.breaker.view(fleet.nodes().size()),
                .quota = fleet.projects.find(job.record.spec.project).quota};
  if (recording_.quota) {
    Projects alone;
    alone.account(job.record);
    *recording_.quota -=
        fleet.projects.allocated(job.record.spec.project) - alone.allocated(job.record.spec.project);
  }
  // Another policy may want a spare where this one took none.
  for (const auto& [name, node] : fleet.nodes()) {
    if (names_.size() == spares_recorded) break;
    if (fleet.nodes().size() <= spares_recorded || (node.claims.empty() && takes_jobs(node)))
      names_.insert(name);
  }
}

void Recorder::add_if_changed(const Node& node, const std::string& job, Frame& frame) {
  Node recorded = as_recorded(node, job);
  const auto latest = latest_.find(node.record.name);
  if (latest != latest_.end() &&
      !differ_for_decisions(recording_.frames[latest->second.first].nodes[latest->second.second], recorded))
    return;
  latest_[node.record.name] = {recording_.frames.size(), frame.nodes.size()};
  frame.nodes.push_back(std::move(recorded));
}

void Recorder::add(const Job& job, const Inputs& before) {
  const bool is_first = recording_.frames.empty();
  if (is_first) begin(job);
  if (job.record.incident && (is_first || job.record.incident->number == recording_.incident)) {
    recording_.incident = job.record.incident->number;
    recording_.cause = job.record.incident->cause;
  }
  recording_.cut_short = size_ >= size_limit;
  if (recording_.cut_short) return;

  Frame frame{.time = job.now,
              .held_back_by = job.held_back_by,
              .decisions = decisions_between(before.job, job.record)};
  if (job.wake() != Time::max()) frame.next_look = job.wake();
  if (is_first || before.was_asked) (frame.job = before.job)->secrets.clear();
  if (before.breaker != std::exchange(breaker_, job.fleet.breaker.record)) frame.breaker = before.breaker;
  for (const JobRecord* version : {&before.job, &std::as_const(job.record)}) {
    for (const InstanceRecord& instance : version->instances) names_.insert(instance.node);
  }
  for (const std::string& name : names_) {
    if (const Node* node = job.fleet.find(name)) add_if_changed(*node, job.record.uuid, frame);
  }
  if (!frame.job && !frame.breaker && frame.nodes.empty() && before.job == job.record) return;
  size_ += frame.nodes.size() + (frame.job ? size_of_a_job : 1);
  recording_.frames.push_back(std::move(frame));
}

}  // namespace npuward::controller
