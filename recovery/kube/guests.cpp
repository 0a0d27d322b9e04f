#include "recovery/kube/guests.h"

#include <fmt/core.h>

#include "recovery/kube/pod_chips.h"

namespace npuward::kube {
namespace {

constexpr Duration retry_delay = 1s;
// So that a label that is changed while a fault lasts has its effect.
constexpr Duration owner_remembered = 30s;
constexpr Duration closed_remembered = 1h;
constexpr Duration said_remembered = 10min;
constexpr Duration first_setback = 10s;
constexpr Duration longest_setback = 10min;
constexpr std::size_t most_owners = 3;

Victim victim_of(const Pod& pod) {
  Victim victim{pod.metadata.name, pod.metadata.uid, pod.spec.node_name};
  victim.grace = from_seconds(static_cast<double>(pod.spec.termination_grace_period_seconds));
  for (const Container& container : pod.spec.containers) {
    if (npus_of(container) > 0 || npus_of(pod) == 0) victim.containers.push_back(container.name);
  }
  victim.has_sidecars = victim.containers.size() < pod.spec.containers.size();
  return victim;
}

}  // namespace

Guests::Guests(controller::Fleet& fleet, const ClusterState& cluster, Duration grace_over_time,
               const std::map<std::string, Eviction>& stored)
    : fleet_(fleet), cluster_(cluster), grace_over_time_(grace_over_time) {
  for (const auto& [id, eviction] : stored) guests_[id] = {eviction, eviction};
}

void Guests::kept(Time now, const std::string& guest, bool succeeded) {
  const auto found = guests_.find(guest);
  if (found == guests_.end()) return;
  auto sent = std::exchange(found->second.in_flight, std::nullopt);
  if (succeeded) found->second.stored = std::move(sent);
  if (!succeeded) found->second.retry_at = now + retry_delay;
}

void Guests::owner_read(Time now, const std::string& uid, std::optional<Metadata> metadata, bool is_final) {
  owners_[uid] = {std::move(metadata), is_final, now + (is_final ? owner_remembered : retry_delay)};
}

void Guests::pod_reported(const std::string& node, const PodStopping& status) {
  for (auto& [id, guest] : guests_) {
    const auto victim = std::ranges::find(guest.eviction.victims, status.uid, &Victim::uid);
    if (victim != guest.eviction.victims.end() && victim->node == node)
      guest.attempts[status.uid].report = status;
  }
}

std::vector<GuestAction> Guests::decide(Time now) {
  now_ = now;
  std::erase_if(owners_, [&](const auto& entry) { return now >= entry.second.expires; });
  std::erase_if(said_, [&](const auto& entry) { return now - entry.second >= said_remembered; });
  for (const auto& [name, node] : fleet_.nodes()) {
    if (node.health.state == NodeState::healthy && !node.record.hold) continue;
    for (const Pod* pod : cluster_.pods_on(name)) examine(*pod, node);
  }
  for (auto& [id, guest] : guests_) {
    advance(guest);
    keep(id, guest);
    if (guest.stored != guest.eviction) continue;
    for (Announce& announce : std::exchange(guest.held, {})) actions_.emplace_back(std::move(announce));
    for (const Victim& victim : guest.eviction.victims) {
      if (const Pod* pod = pod_of(guest.eviction, victim)) act(id, guest, victim, *pod);
    }
  }
  std::erase_if(guests_, [&](const auto& entry) {
    const Guest& guest = entry.second;
    const bool is_old = guest.stored == guest.eviction && guest.eviction.stage == EvictionStage::closed &&
                        now - guest.eviction.stage_began > closed_remembered;
    if (is_old) actions_.emplace_back(KeepEviction{entry.first});
    return is_old;
  });
  return std::exchange(actions_, {});
}

void Guests::keep(const std::string& id, Guest& guest) {
  if (guest.stored == guest.eviction || guest.in_flight || now_ < guest.retry_at) return;
  guest.in_flight = guest.eviction;
  actions_.emplace_back(KeepEviction{id, guest.eviction});
}

void Guests::examine(const Pod& pod, const controller::Node& node) {
  if (pod.metadata.labels.contains(instance_label) || pod.has_ended() ||
      !pod.metadata.deletion_timestamp.empty())
    return;
  const auto complaint = complaint_about(pod, node);
  if (!complaint) return;
  const Owner* owner = pod.metadata.controller();
  const auto known = guests_.find(owner == nullptr ? "" : owner->uid);
  const EvictionStage stage = known == guests_.end() ? EvictionStage::closed : known->second.eviction.stage;
  if (stage == EvictionStage::asking) known->second.last_wanted = now_;
  if (stage == EvictionStage::evicting) return;

  Reference job{"v1", "Pod", pod.metadata.namespace_, pod.metadata.name, pod.metadata.uid};
  const auto owners = owners_of(pod, job);
  if (!owners) return;
  Remedy remedy = remedy_for(pod, *owners, complaint->harm);
  if (!complaint->is_certain && !remedy.strategy.empty())
    remedy = {"", "no annotation says which chips the pod " + pod.metadata.name + " has"};
  if (remedy.strategy.empty() || is_restrained(job, node, *complaint, remedy)) {
    if (remedy.strategy.empty())
      say_once(job, "LeftAlone", fmt::format("{}; left alone: {}", complaint->cause, remedy.rule));
    if (stage == EvictionStage::asking && known->second.eviction.victims.front().uid == pod.metadata.uid)
      close(known->second, IncidentOutcome::cancelled, "Cancelled", "it is left alone after all");
    return;
  }
  Guest& guest = guests_[owner->uid];
  if (stage == EvictionStage::closed) return open(guest, job, pod, *complaint, remedy);
  const std::size_t before = guest.eviction.victims.size();
  // A pod that is made while the others save is no part of this incident, unless it has a fault itself.
  if (std::ranges::count(guest.eviction.victims, pod.metadata.uid, &Victim::uid) == 0)
    add_victims(guest.eviction, pod, remedy.whole_job);
  if (guest.eviction.victims.size() > before)
    note(guest, EventKind::warning, "Detected", complaint->cause + "; it joins the incident");
}

// Nothing while one is being read. `job` becomes the topmost.
std::optional<std::vector<Metadata>> Guests::owners_of(const Pod& pod, Reference& job) {
  std::vector<Metadata> owners;
  for (const Owner* owner = pod.metadata.controller(); owner != nullptr && owners.size() < most_owners;) {
    job = {owner->api_version, owner->kind, job.namespace_, owner->name, owner->uid};
    const std::string path = path_of(*owner, job.namespace_);
    if (path.empty()) break;
    const auto [entry, is_new] = owners_.try_emplace(owner->uid);
    if (is_new) actions_.emplace_back(ReadOwner{owner->uid, path});
    if (!entry->second.is_read) return std::nullopt;
    const auto& metadata = entry->second.metadata;
    if (!metadata || metadata->uid != owner->uid) break;
    owners.push_back(*metadata);
    owner = metadata->controller();
  }
  return owners;
}

bool Guests::is_restrained(const Reference& job, const controller::Node& node, const Complaint& complaint,
                           const Remedy& remedy) {
  if (fleet_.is_observed(node)) {
    say_once(job, "Observed",
             fmt::format("{}; {} would apply, but observe mode is on", complaint.cause, remedy.strategy));
    return true;
  }
  if (complaint.harm == Harm::drain) return false;
  if (!complaint.is_drill) fleet_.breaker.request(now_, {node.record.name}, fleet_.nodes().size());
  if (!fleet_.breaker.holds(node.record.name)) return false;
  say_once(job, "HeldByBreaker",
           fmt::format("{}; left alone, since {}", complaint.cause, fleet_.breaker.record.reason));
  return true;
}

void Guests::open(Guest& guest, const Reference& job, const Pod& pod, const Complaint& complaint,
                  const Remedy& remedy) {
  const Eviction& last = guest.eviction;
  // A pod that tolerates the taint can come straight back to the same chip.
  const bool is_setback =
      last.incident.node == pod.spec.node_name && last.incident.outcome != IncidentOutcome::cancelled;
  const Duration pause =
      std::min<Duration>(first_setback * (1 << std::min(last.setbacks, 10)), longest_setback);
  if (is_setback && now_ < last.stage_began + pause) return;
  guest.eviction = {.job = job,
                    .incident = {.number = last.incident.number + 1,
                                 .opened = now_,
                                 .cause = complaint.cause,
                                 .node = pod.spec.node_name,
                                 .drill = complaint.is_drill,
                                 .rule = remedy.rule,
                                 .actor = "controller",
                                 .strategy = remedy.strategy},
                    .stage = EvictionStage::asking,
                    .stage_began = now_,
                    .signal = remedy.signal,
                    .setbacks = is_setback ? last.setbacks + 1 : 0};
  guest.attempts.clear();
  guest.last_wanted = now_;
  add_victims(guest.eviction, pod, remedy.whole_job);
  const std::size_t count = guest.eviction.victims.size();
  note(guest, EventKind::warning, "Detected",
       fmt::format("{}; {} of {} ({})", complaint.cause, remedy.strategy,
                   count == 1 ? "the pod " + pod.metadata.name : fmt::format("all {} pods", count),
                   remedy.rule));
}

void Guests::add_victims(Eviction& eviction, const Pod& pod, bool whole_job) const {
  std::vector<const Pod*> pods{&pod};
  if (whole_job)
    std::ranges::copy(cluster_.pods_controlled_by(pod.metadata.controller()->uid), std::back_inserter(pods));
  for (const Pod* each : pods) {
    const bool is_done = each->status.phase == "Succeeded" || !each->metadata.deletion_timestamp.empty();
    // Anyone can name any owner, but the name counts only in the owner's own namespace.
    if (is_done || each->metadata.namespace_ != eviction.job.namespace_ ||
        std::ranges::count(eviction.victims, each->metadata.uid, &Victim::uid) > 0)
      continue;
    const Victim& victim = eviction.victims.emplace_back(victim_of(*each));
    if (eviction.stage == EvictionStage::saving)
      eviction.save_by = std::max(eviction.save_by, now_ + std::min(victim.grace, grace_over_time_));
  }
}

void Guests::say_once(const Reference& about, const std::string& reason, const std::string& message) {
  if (said_.insert_or_assign(about.uid + message, now_).second)
    actions_.emplace_back(Announce{about, {now_, EventKind::warning, reason, message}});
}

}  // namespace npuward::kube
