#include "recovery/controller/fleet.h"

#include <algorithm>

namespace npuward::controller {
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

void Fleet::accept(Time now, Node& node, NodeReport report) {
  // An agent whose clock was set back has an older life, and is believed once the previous one has gone
  // silent.
  const bool same_life = report.stamp.life == node.report.stamp.life;
  if (report.stamp <= node.report.stamp && (same_life || node.contact == Contact::heard)) return;
  if (node.contact != Contact::heard || report.instances != node.report.instances ||
      report.probe_owed != node.report.probe_owed || report.observe != node.report.observe ||
      report.labels != node.report.labels || !same_life) {
    changed_.insert(node.record.name);
  }
  node.contact = Contact::heard;
  node.last_heard = now;
  node.report = std::move(report);
  update_health(node);
}

void Fleet::lose_contact(Node& node, const std::string& why) {
  if (std::exchange(node.contact, Contact::silent) == Contact::silent) return;
  node.health.state = NodeState::unknown;
  node.health.reason = why;
  changed_.insert(node.record.name);
}

void Fleet::impose(Node& node, ImposedFault fault) {
  std::erase_if(node.record.imposed,
                [&](const ImposedFault& other) { return other.chip == fault.chip && other.id == fault.id; });
  node.record.imposed.push_back(std::move(fault));
  edited_.insert(node.record.name);
  update_health(node);
}

void Fleet::expire(Time now) {
  for (auto& [name, node] : nodes_) {
    if (node.contact != Contact::silent && now - node.last_heard > timeout_) {
      lose_contact(node, "its agent has been silent for over " + format_duration(timeout_));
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
  for (auto& [name, node] : nodes_) node.last_heard = now;
}

void Fleet::update_health(Node& node) {
  if (node.contact != Contact::heard) return;
  NodeHealth health = node.report.health;
  for (const ImposedFault& imposed : node.record.imposed) add_fault(health, imposed.chip, imposed.fault);
  if (!same_verdict(health, node.health)) changed_.insert(node.record.name);
  if (health.state == NodeState::healthy) breaker.on_node_recovered(node.record.name);
  node.health = std::move(health);
}

}  // namespace npuward::controller
