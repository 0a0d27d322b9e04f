#include "recovery/controller/fleet.h"

#include <algorithm>

namespace npuward::controller {
namespace {

// TCP gives up on a peer no sooner than this: see configure_link.
constexpr Duration link_timeout = 15s;

// Agents report each second.
int beats_missed_in(Duration unheard) { return unheard > 2250ms ? 2 : static_cast<int>(unheard > 1250ms); }

}  // namespace

const std::string& Node::label(const std::string& key) const {
  static const std::string none;
  for (const Labels* labels : {&record.labels, &report.labels}) {
    if (const auto found = labels->find(key); found != labels->end()) return found->second;
  }
  return none;
}

const InstanceStatus* Node::status_of(const std::string& instance) const {
  const auto found = std::ranges::find(report.instances, instance, &InstanceStatus::instance);
  return found == report.instances.end() ? nullptr : &*found;
}

const ChipHealth* Node::chip_at(ChipAddress address) const {
  const auto found = std::ranges::find(health.chips, address, &ChipHealth::address);
  return found == health.chips.end() ? nullptr : &*found;
}

std::set<ChipAddress> Node::taken_chips() const {
  std::set<ChipAddress> taken;
  const auto take = [&](const std::vector<AssignedChip>& chips) {
    for (const AssignedChip& chip : chips) taken.insert(chip.address);
  };
  for (const auto& [instance, claim] : claims) take(claim.chips);
  for (const InstanceStatus& status : report.instances) {
    if (status.phase != InstancePhase::gone) take(status.chips);
  }
  return taken;
}

std::set<std::string> Node::jobs() const {
  std::set<std::string> jobs;
  for (const auto& [instance, claim] : claims) jobs.insert(claim.job);
  return jobs;
}

FenceOrder Node::order_fence(Fence fence) const {
  FenceOrder order{std::move(fence)};
  for (const auto& [instance, claim] : claims) order.instances.push_back(instance);
  return order;
}

Node& Fleet::enlist(Time now, const std::string& name) {
  const auto [position, is_new] = nodes_.try_emplace(name);
  if (is_new)
    position->second = {
        .record = {.name = name}, .last_heard = now, .health = {.reason = "its agent has not reported"}};
  return position->second;
}

Node* Fleet::find(const std::string& name) {
  const auto found = nodes_.find(name);
  return found == nodes_.end() ? nullptr : &found->second;
}

void Fleet::set_observing(bool observe) {
  observe_ = observe;
  for (const auto& [name, node] : nodes_) changed_.insert(name);
}

bool Fleet::awaits_any() const {
  return std::ranges::any_of(nodes_,
                             [](const auto& entry) { return entry.second.contact == Contact::awaited; });
}

void Fleet::accept(Time now, Node& node, NodeReport report) {
  // An agent whose clock was set back has an older life, and is believed once the previous one has gone
  // silent.
  const bool same_life = report.stamp.life == node.report.stamp.life;
  if (report.stamp <= node.report.stamp && (same_life || node.contact == Contact::heard)) return;
  if (node.contact != Contact::heard || report.instances != node.report.instances ||
      report.probe_owed != node.report.probe_owed || report.observe != node.report.observe ||
      report.labels != node.report.labels || !same_life || node.silence.missed_beats > 0) {
    changed_.insert(node.record.name);
  }
  node.contact = Contact::heard;
  node.last_heard = now;
  node.report = std::move(report);
  node.silence = {
      .has_strangers = std::ranges::any_of(node.report.instances, [&](const InstanceStatus& status) {
        return status.phase == InstancePhase::running && !node.claims.contains(status.instance);
      })};
  if (node.record.fence) lift_fence_if_clean(node);
  update_health(node);
}

void Fleet::lose_contact(Node& node, const std::string& why) {
  if (!woke_) declare_silent(node, why);
  // Agents hang up on a controller that stalls, and call again.
  if (node.contact == Contact::heard) node.contact = Contact::awaited;
  // So soon, it was not the link's own timeout, and the machine may well be alive.
  if (round_ - node.last_heard < link_timeout - 1s) node.silence.went_dark = false;
  changed_.insert(node.record.name);
}

void Fleet::declare_silent(Node& node, const std::string& why) {
  if (node.contact == Contact::silent) return;
  node.silence.went_dark = node.contact == Contact::heard && node.silence.missed_beats == 2;
  node.silence.cause = why;
  node.contact = Contact::silent;
  update_health(node);
}

void Fleet::impose(Node& node, ImposedFault fault) {
  std::erase_if(node.record.imposed,
                [&](const ImposedFault& other) { return other.chip == fault.chip && other.id == fault.id; });
  node.record.imposed.push_back(std::move(fault));
  edited_.insert(node.record.name);
  update_health(node);
}

void Fleet::expire(Time now) {
  round_ = now;
  round_is_new_ = true;
  if (woke_ && now - *woke_ > timeout_) woke_.reset();
  for (auto& [name, node] : nodes_) {
    const Duration unheard = now - node.last_heard;
    const int missed = unheard > timeout_ ? 2 : beats_missed_in(unheard);
    if (node.contact == Contact::heard && missed > node.silence.missed_beats) {
      node.silence.missed_beats = missed;
      changed_.insert(name);
    }
    if (unheard > timeout_ && !std::exchange(node.silence.timed_out, true)) {
      changed_.insert(name);
      declare_silent(node, "its agent has been silent for over " + format_duration(timeout_));
    }
    lift(node, [&](const ImposedFault& fault) { return fault.until && now >= *fault.until; });
  }
  breaker.expire(now);
}

std::size_t Fleet::lift(Node& node, const std::function<bool(const ImposedFault&)>& is_over) {
  const std::size_t lifted = std::erase_if(node.record.imposed, is_over);
  if (lifted == 0) return 0;
  edited_.insert(node.record.name);
  update_health(node);
  return lifted;
}

void Fleet::note_edit(const Node& node) {
  edited_.insert(node.record.name);
  changed_.insert(node.record.name);
}

void Fleet::forgive_silence(Time now) {
  woke_ = now;
  for (auto& [name, node] : nodes_) {
    node.last_heard = now;
    // What it last said is old, but it is not missed yet.
    node.silence.missed_beats = 1;
    node.silence.timed_out = false;
  }
}

void Fleet::update_health(Node& node) {
  if (node.contact == Contact::awaited) return;
  if (node.contact == Contact::silent) {
    node.health.state = NodeState::unknown;
    node.health.reason = node.silence.cause;
    if (node.record.fence) node.health.reason += "; fenced by " + node.record.fence->by;
    if (!node.silence.fence_news.empty()) node.health.reason += "; " + node.silence.fence_news;
    changed_.insert(node.record.name);
    return;
  }
  NodeHealth health = node.report.health;
  for (const ImposedFault& imposed : node.record.imposed) add_fault(health, imposed.chip, imposed.fault);
  if (node.being_fenced || node.record.fence) {
    health.state = NodeState::unknown;
    health.reason = node.being_fenced ? "it has answered, but " + std::string(fence_is_running)
                                      : "it is back from a fence, and what was left on it is being ended";
  }
  if (!same_verdict(health, node.health)) changed_.insert(node.record.name);
  if (health.state == NodeState::healthy) breaker.on_node_recovered(node.record.name);
  node.health = std::move(health);
}

}  // namespace npuward::controller
