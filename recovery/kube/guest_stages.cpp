// How a guest's eviction goes, once it is decided.

#include <fmt/core.h>

#include "recovery/kube/guests.h"
#include "recovery/kube/node_marks.h"

namespace npuward::kube {
namespace {

constexpr Duration order_interval = 500ms;
constexpr Duration eviction_interval = 5s;
// The taint goes first, or the new pod could be placed on the same node.
constexpr Duration taint_patience = 10s;
constexpr Duration force_patience = 5min;

bool is_graceful(const Eviction& eviction) { return eviction.incident.strategy == "graceExit"; }

std::string counted(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

// Once the ranks have had their time, there is nothing to wait for. Zero would not wait for kubelet at all.
std::optional<Duration> grace_for(const Eviction& eviction, const Victim& victim, bool is_heard) {
  if (!is_graceful(eviction)) return is_heard ? 0s : 1s;
  if (victim.has_sidecars || !victim.progress || victim.progress == PodProgress::left_to_kubelet)
    return std::nullopt;
  return 1s;
}

}  // namespace

const Pod* Guests::pod_of(const Eviction& eviction, const Victim& victim) const {
  const Pod* pod = cluster_.pod(eviction.job.namespace_ + '/' + victim.name);
  return pod != nullptr && pod->metadata.uid == victim.uid ? pod : nullptr;
}

const controller::Node* Guests::heard_node(const std::string& name) const {
  const controller::Node* node = fleet_.find(name);
  return node != nullptr && node->contact == controller::Contact::heard ? node : nullptr;
}

bool Guests::is_overdue(const Eviction& eviction) const {
  return now_ >= eviction.incident.opened + grace_over_time_;
}

void Guests::note(Guest& guest, EventKind kind, const std::string& reason, std::string message) const {
  guest.held.push_back({guest.eviction.job, {now_, kind, reason, std::move(message)}});
}

void Guests::enter(Guest& guest, EvictionStage stage) const {
  Eviction& eviction = guest.eviction;
  eviction.incident.stages.push_back({std::string(name_of(eviction.stage)), now_ - eviction.stage_began});
  eviction.stage = stage;
  eviction.stage_began = now_;
  guest.attempts.clear();
}

void Guests::close(Guest& guest, IncidentOutcome outcome, const std::string& reason,
                   const std::string& what) const {
  enter(guest, EvictionStage::closed);
  Incident& incident = guest.eviction.incident;
  incident.outcome = outcome;
  std::string stages;
  for (const Stage& stage : incident.stages)
    stages += fmt::format("{}{} {}", stages.empty() ? "" : ", ", stage.name, format_duration(stage.seconds));
  note(guest, outcome == IncidentOutcome::failed ? EventKind::warning : EventKind::normal, reason,
       fmt::format("{} for {}: {} ({})", incident.strategy, incident.cause, what, stages));
  guest.eviction.victims.clear();
}

void Guests::advance(Guest& guest) {
  const Eviction& eviction = guest.eviction;
  if (eviction.stage == EvictionStage::closed) return;
  const auto left = std::ranges::count_if(
      eviction.victims, [&](const Victim& victim) { return pod_of(eviction, victim) != nullptr; });
  if (eviction.stage == EvictionStage::asking) return end_asking(guest);
  if (eviction.stage == EvictionStage::saving) return end_saving(guest);
  if (left == 0)
    return close(guest, IncidentOutcome::recovered, "Evicted",
                 counted(eviction.victims.size(), "pod") + " evicted");
  if (now_ >= std::max(eviction.stage_began, eviction.incident.opened + grace_over_time_) + force_patience)
    close(guest, IncidentOutcome::failed, "EvictionFailed", counted(left, "pod") + " would not go");
}

void Guests::end_asking(Guest& guest) {
  Eviction& eviction = guest.eviction;
  if (guest.last_wanted != now_) {
    const controller::Node* node = fleet_.find(eviction.incident.node);
    if (node == nullptr || node->contact != controller::Contact::awaited)
      close(guest, IncidentOutcome::cancelled, "Cancelled",
            "the cause no longer shows, and nothing was touched");
    return;
  }
  const auto object = cluster_.nodes().find(eviction.incident.node);
  const bool is_tainted = object == cluster_.nodes().end() || marks_on(object->second).taint;
  if (!is_tainted && now_ < eviction.stage_began + taint_patience) return;
  const bool is_allowed = std::ranges::all_of(eviction.victims, [&](const Victim& victim) {
    return guest.attempts[victim.uid].is_allowed || pod_of(eviction, victim) == nullptr;
  });
  if (!is_allowed && !is_overdue(eviction)) return;
  enter(guest, is_graceful(eviction) ? EvictionStage::saving : EvictionStage::evicting);
  eviction.save_by =
      now_ + std::min(std::ranges::max(eviction.victims, {}, &Victim::grace).grace, grace_over_time_);
}

void Guests::end_saving(Guest& guest) {
  Eviction& eviction = guest.eviction;
  const auto is_awaited = [&](const Victim& victim) {
    const Pod* pod = pod_of(eviction, victim);
    if (pod == nullptr || pod->has_ended() || fleet_.find(victim.node) == nullptr) return false;
    // Under a silent agent, the ranks may well be saving.
    const auto& report = guest.attempts[victim.uid].report;
    return !report || report->progress == PodProgress::saving;
  };
  if (now_ < eviction.save_by && std::ranges::any_of(eviction.victims, is_awaited)) return;

  std::vector<RankStop>& stops = eviction.incident.stops;
  for (Victim& victim : eviction.victims) {
    const auto& report = guest.attempts[victim.uid].report;
    if (!report) continue;
    victim.progress = report->progress;
    for (const RankStop& stop : report->stops) stops.emplace_back(stop).node = victim.node;
  }
  const auto saved = std::ranges::count(stops, SaveOutcome::saved, &RankStop::outcome);
  const auto unsaved =
      std::ranges::find_if(stops, [](const RankStop& stop) { return stop.outcome != SaveOutcome::saved; });
  if (saved > 0)
    note(guest, EventKind::normal, "Saved",
         fmt::format("{} saved and exited within {} of the signal", counted(saved, "rank"),
                     format_duration(std::ranges::max(stops, {}, &RankStop::signal_to_exit).signal_to_exit)));
  if (unsaved != stops.end())
    note(guest, EventKind::warning, "NotSaved",
         fmt::format("{} did not save; rank {} on {} {}", counted(stops.size() - saved, "rank"),
                     unsaved->rank, unsaved->node,
                     unsaved->outcome == SaveOutcome::killed
                         ? "ran out of time"
                         : "ended without handling the signal, or failed"));
  // The record has a size limit, and the events have told the rest.
  stops.clear();
  enter(guest, EvictionStage::evicting);
}

void Guests::act(const std::string& id, Guest& guest, const Victim& victim, const Pod& pod) {
  const Eviction& eviction = guest.eviction;
  Attempt& attempt = guest.attempts[victim.uid];
  const controller::Node* node = heard_node(victim.node);
  const bool holds_pod = eviction.stage == EvictionStage::saving ||
                         (victim.progress && victim.progress != PodProgress::left_to_kubelet);
  if (holds_pod && node != nullptr && now_ >= attempt.next_order) {
    attempt.next_order = now_ + order_interval;
    const Stamp& heard = node->report.stamp;
    actions_.emplace_back(OrderStop{
        victim.node,
        {victim.uid, victim.containers, eviction.signal, heard.life, heard.sequence, grace_over_time_}});
  }

  if (eviction.stage == EvictionStage::saving || now_ < attempt.next_eviction) return;
  EvictPod evict{id, {"v1", "Pod", pod.metadata.namespace_, victim.name, victim.uid}};
  if (eviction.stage == EvictionStage::asking) {
    if (attempt.is_allowed) return;
    evict.manner = EvictPod::Manner::dry_run;
  } else if (is_overdue(eviction) && node != nullptr) {
    // Not on a silent node, where the ranks could outlive the pod's object.
    evict.manner = EvictPod::Manner::force;
    evict.grace = 0s;
    say_once(eviction.job, "Forced",
             fmt::format("the pod {} is still there after {}, so it is deleted by force", victim.name,
                         format_duration(grace_over_time_)));
  } else {
    if (!pod.metadata.deletion_timestamp.empty()) return;
    evict.grace = grace_for(eviction, victim, node != nullptr);
  }
  attempt.next_eviction = Time::max();
  actions_.emplace_back(std::move(evict));
}

void Guests::eviction_answered(Time now, const EvictPod& evict, const Response& response) {
  now_ = now;
  const auto guest = guests_.find(evict.guest);
  const bool is_dry_run = evict.manner == EvictPod::Manner::dry_run;
  if (guest == guests_.end() || is_dry_run != (guest->second.eviction.stage == EvictionStage::asking)) return;
  Attempt& attempt = guest->second.attempts[evict.pod.uid];
  attempt.next_eviction = now + eviction_interval;
  attempt.is_allowed = response.ok();
  // Those two say that the pod has gone, or that another has its name.
  if (!response.ok() && !response.not_found() && !response.conflict())
    say_once(guest->second.eviction.job, "EvictionRefused",
             fmt::format("the pod {} stays for now: {}", evict.pod.name, response.problem));
}

}  // namespace npuward::kube
