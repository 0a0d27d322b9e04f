#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "recovery/controller/breaker.h"
#include "recovery/controller/projects.h"
#include "recovery/node_messages.h"

namespace npuward::controller {

enum class Contact {
  awaited,  // Not heard since the controller started, and not yet overdue.
  heard,
  silent
};
NPUWARD_NAMES(Contact, "awaited", "heard", "silent")

struct Claim {
  std::string job;
  std::vector<AssignedChip> chips;
  TorAffinity tor_affinity = TorAffinity::off;
  NPUWARD_RECORD(Claim, job, chips, tor_affinity)
};

struct Node {
  NodeRecord record;
  Contact contact = Contact::awaited;
  Time last_heard;
  NodeReport report;
  NodeHealth health;                    // The report's, with imposed faults; Unknown while not heard.
  std::map<std::string, Claim> claims;  // By instance.
  NPUWARD_RECORD(Node, record, contact, last_heard, report, health, claims)

  // Empty if it has no such label.
  [[nodiscard]] const std::string& label(const std::string& key) const;
  [[nodiscard]] const InstanceStatus* status_of(const std::string& instance) const;
  [[nodiscard]] const ChipHealth* chip_at(ChipAddress address) const;
  // Chips that a job's record claims, or that the agent says are in use.
  [[nodiscard]] std::set<ChipAddress> taken_chips() const;
  [[nodiscard]] std::set<std::string> jobs() const;
};

// "node-2" before "node-10".
struct NaturalOrder {
  bool operator()(const std::string& one, const std::string& other) const {
    return one.size() != other.size() ? one.size() < other.size() : one < other;
  }
};

// What the controller knows of the nodes, and the limits on their use.
class Fleet {
 public:
  Fleet(Duration timeout, BreakerSettings limits, bool observe, bool can_fence = false)
      : breaker(limits), timeout_(timeout), observe_(observe), can_fence_(can_fence) {}

  Breaker breaker;
  Projects projects;
  [[nodiscard]] bool is_observed(const Node& node) const { return observe_ || node.report.observe; }

  [[nodiscard]] bool observes_all() const { return observe_; }
  // A fence command is configured.
  [[nodiscard]] bool can_fence() const { return can_fence_; }

  Node& enlist(Time now, const std::string& name);
  [[nodiscard]] Node* find(const std::string& name);
  [[nodiscard]] const std::map<std::string, Node, NaturalOrder>& nodes() const { return nodes_; }

  void accept(Time now, Node& node, NodeReport report);
  void lose_contact(Node& node, const std::string& why);
  void impose(Node& node, ImposedFault fault);
  // Gives how many it lifted.
  std::size_t lift(Node& node, const std::function<bool(const ImposedFault&)>& is_over);
  // Call it after changing the node's record.
  void note_edit(const Node& node);
  // Times out silent nodes and expired faults.
  void expire(Time now);
  // After a stall of our own, silence says nothing about the nodes.
  void forgive_silence(Time now);

  // Since the last call: nodes where something changed that a job may act on, and nodes whose record did.
  std::set<std::string> take_changed() { return std::exchange(changed_, {}); }
  std::set<std::string> take_edited() { return std::exchange(edited_, {}); }
  // The nodes for which the fence command is to run now.
  std::set<std::string> take_to_fence() { return std::exchange(to_fence_, {}); }

 private:
  void update_health(Node& node);

  Duration timeout_;
  bool observe_;
  bool can_fence_;
  std::map<std::string, Node, NaturalOrder> nodes_;
  std::set<std::string> changed_;
  std::set<std::string> edited_;
  std::set<std::string> to_fence_;
};

}  // namespace npuward::controller
