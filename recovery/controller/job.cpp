#include "recovery/controller/job.h"

#include <algorithm>

#include "config/text.h"
#include "recovery/controller/pinned_placement.h"
#include "recovery/controller/pod_requests.h"

namespace npuward::controller {
namespace {

constexpr std::size_t stages_kept = 64;
constexpr std::size_t notes_kept = 256;

// These labels list a value for each physical id.
Site site_of(const Node& node, const std::vector<AssignedChip>& chips) {
  const auto for_chips = [&](const std::string& label) {
    const std::vector<std::string_view> by_physical_id = split_list(node.label(label));
    std::vector<std::string> values;
    for (const AssignedChip& chip : chips) {
      const auto id = static_cast<std::size_t>(chip.physical_id);
      if (!by_physical_id.empty()) values.emplace_back(id < by_physical_id.size() ? by_physical_id[id] : "");
    }
    return values;
  };
  return {node.report.address, for_chips("npuward.io/device-ips"), for_chips("npuward.io/super-device-ids")};
}

}  // namespace

std::vector<InstanceRecord*> Job::with_duty(Duty duty) const {
  std::vector<InstanceRecord*> instances;
  for (InstanceRecord& instance : record.instances) {
    if (instance.duty == duty) instances.push_back(&instance);
  }
  std::ranges::stable_sort(instances, {}, &InstanceRecord::replica);
  return instances;
}

InstanceRecord* Job::find_instance(const std::string& id) const {
  const auto found = std::ranges::find(record.instances, id, &InstanceRecord::id);
  return found == record.instances.end() ? nullptr : &*found;
}

bool Job::is_fenced(const InstanceRecord& instance) const {
  const auto& fenced = node_of(instance).record.fenced_instances;
  return std::ranges::find(fenced, instance.id) != fenced.end();
}

bool Job::is_awaited(const InstanceRecord& instance) const {
  const Node& node = node_of(instance);
  if (node.contact == Contact::heard || is_fenced(instance)) return false;
  return node.contact == Contact::awaited || !(node.silence.timed_out || instance.presumed_lost);
}

bool Job::any_member(const std::function<bool(const InstanceRecord&)>& holds) const {
  return std::ranges::any_of(record.instances, [&](const InstanceRecord& instance) {
    return instance.duty == Duty::member && holds(instance);
  });
}

bool Job::awaits_a_member() const {
  return any_member([this](const InstanceRecord& member) { return is_awaited(member); });
}

const InstanceStatus& Job::last_status(const InstanceRecord& instance) const {
  static const InstanceStatus blank;
  const InstanceStatus* status = node_of(instance).status_of(instance.id);
  const bool counts = status != nullptr && (status->attempt == instance.directive.attempt ||
                                            status->phase >= InstancePhase::stuck);
  return counts ? *status : blank;
}

const InstanceStatus* Job::fresh_status(const InstanceRecord& instance) const {
  const Node& node = node_of(instance);
  const InstanceStatus* status = node.contact == Contact::heard ? node.status_of(instance.id) : nullptr;
  return status != nullptr && (status->revision == instance.revision || status->phase >= InstancePhase::stuck)
             ? status
             : nullptr;
}

bool Job::all_members(const std::function<bool(const InstanceStatus&)>& holds) const {
  return !any_member([&](const InstanceRecord& member) {
    const InstanceStatus* status = fresh_status(member);
    return status == nullptr || status->attempt != member.directive.attempt || !holds(*status);
  });
}

bool Job::any_rank(const std::function<bool(const RankStatus&)>& holds) const {
  return any_member(
      [&](const InstanceRecord& member) { return std::ranges::any_of(last_status(member).ranks, holds); });
}

bool Job::one_success_suffices() const {
  return !policy.all_workers_must_succeed && !runs_for_ever() && any_has_succeeded();
}

bool Job::any_has_succeeded() const {
  return any_member([this](const InstanceRecord& member) { return has_succeeded(member); });
}

bool Job::obeys_orders() const {
  return any_rank(&RankStatus::recoverable) && !any_has_succeeded() &&
         !any_rank([](const RankStatus& rank) { return rank.phase == RankPhase::detached; });
}

std::optional<int> Job::step() const {
  std::optional<int> step;
  for (const InstanceRecord* member : members()) step = std::max(step, last_status(*member).pace.step);
  return step;
}

Result<std::vector<InstanceRecord>> Job::place_on_nodes(const std::vector<int>& replicas, Duty duty) {
  if (auto within = fleet.projects.check_quota(record, replicas, duty); !within) return fail(within.error());
  if (!held_back_by.empty()) return fail("job " + held_back_by + ", which comes first");
  auto grants = is_pinned() ? place_pinned(fleet, record, replicas) : place(fleet, record, replicas, duty);
  if (!grants && !is_pinned() && !std::exchange(record.budgets.shunned_nodes, {}).empty())
    grants = place(fleet, record, replicas, duty);
  lacks_nodes = !grants;
  if (!grants) return fail(grants.error());
  std::vector<InstanceRecord> instances;
  for (std::size_t position = 0; position < replicas.size(); ++position) {
    Grant& grant = (*grants)[position];
    instances.push_back({.id = new_instance_id(),
                         .node = std::move(grant.node),
                         .chips = std::move(grant.chips),
                         .replica = replicas[position],
                         .duty = duty});
  }
  return instances;
}

Result<> Job::acquire(const std::vector<int>& replicas, Duty duty) {
  if (replicas.empty()) return {};
  auto instances = record.runs_in_pods ? take_pods(*this, replicas, duty) : place_on_nodes(replicas, duty);
  if (!instances) return fail(instances.error());
  for (InstanceRecord& instance : *instances) {
    Site site = site_of(node_of(instance), instance.chips);
    if (record.runs_in_pods) site.address = instance.site.address;
    instance.site = std::move(site);
    node_of(instance).claims[instance.id] = {record.uuid, instance.chips, record.spec.topology.tor_affinity};
    record.instances.push_back(std::move(instance));
  }
  fleet.projects.account(record);
  return {};
}

bool Job::may_yet_acquire() const {
  return record.runs_in_pods ? pods_are_coming(record) : fleet.awaits_any();
}

void Job::release_if(const std::function<bool(const InstanceRecord&)>& should_go) {
  std::set<std::string> going;
  for (const InstanceRecord& instance : record.instances) {
    if (!should_go(instance)) continue;
    going.insert(instance.id);
    remember_ranks(instance);
    node_of(instance).claims.erase(instance.id);
  }
  std::erase_if(record.instances,
                [&](const InstanceRecord& instance) { return going.contains(instance.id); });
  if (!going.empty()) fleet.projects.account(record);
}

// Once the instance has gone, this is the only way to its ranks' logs.
void Job::remember_ranks(const InstanceRecord& instance) {
  const auto pod = std::ranges::lower_bound(record.pods, instance.replica, {}, &PodView::index);
  if (pod == record.pods.end() || pod->instance != instance.id) return;
  for (const RankStatus& rank : last_status(instance).ranks) pod->ranks.push_back({rank.rank, rank.pid});
}

void Job::direct(InstanceRecord& instance, const Directive& directive) {
  if (instance.directive == directive) return;
  instance.directive = directive;
  ++instance.revision;
}

void Job::direct(InstanceRecord& instance, Goal goal) {
  Directive directive = instance.directive;
  directive.goal = goal;
  direct(instance, directive);
}

void Job::enter(Phase phase) {
  record.phase = phase;
  record.phase_began = now;
  record.waiting_since.reset();
  record.waits_for.clear();
}

bool Job::reached(Time deadline) {
  if (now < deadline) wake_ = std::min(wake_, deadline);
  return now >= deadline;
}

void Job::say(EventKind kind, std::string reason, std::string message) {
  chronicle_.events.push_back({now, kind, std::move(reason), std::move(message)});
}

void Job::wait_for(const std::string& what) {
  record.waits_for = what;
  if (first_time("waiting")) warn("Waiting", "waiting for " + what);
}

bool Job::first_time(const std::string& key) {
  if (record.noted.size() >= notes_kept || std::ranges::find(record.noted, key) != record.noted.end())
    return false;
  record.noted.push_back(key);
  return true;
}

Incident* Job::open_incident() const {
  return record.incident && record.incident->outcome == IncidentOutcome::open ? &*record.incident : nullptr;
}

void Job::begin_incident(Incident incident) {
  incident.number = record.incident ? record.incident->number + 1 : 1;
  incident.opened = now;
  warn("Detected", incident.cause);
  record.incident = std::move(incident);
  record.recovery = {.stage_began = now};
}

void Job::end_stage(std::string name) {
  Incident* incident = open_incident();
  if (incident == nullptr || incident->stages.size() >= stages_kept) return;
  incident->stages.push_back({std::move(name), now - std::exchange(record.recovery.stage_began, now)});
}

void Job::close_incident(IncidentOutcome outcome) {
  if (Incident* incident = open_incident()) {
    incident->outcome = outcome;
    chronicle_.incidents.push_back(*incident);
  }
}

std::string describe_ranks(std::vector<int> ranks) {
  std::ranges::sort(ranks);
  std::string text = ranks.size() == 1 ? "rank " : "ranks ";
  for (std::size_t first = 0; first < ranks.size();) {
    std::size_t last = first;
    while (last + 1 < ranks.size() && ranks[last + 1] <= ranks[last] + 1) ++last;
    text += (first > 0 ? ", " : "") + std::to_string(ranks[first]);
    if (ranks[last] > ranks[first]) text += '-' + std::to_string(ranks[last]);
    first = last + 1;
  }
  return text;
}

}  // namespace npuward::controller
