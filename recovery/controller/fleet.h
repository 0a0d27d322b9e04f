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

// What the job behind a claim makes of powering the node off, from the most willing to the least.
enum class Consent {
  indifferent,    // It has only a spare there, or a replica that has ended.
  peers_stopped,  // It waits for the node, without which it cannot be training.
  no_witness,     // It waits for the node, and nobody can tell whether it still trains.
  refused
};
NPUWARD_NAMES(Consent, "indifferent", "peers stopped", "no witness", "refused")

struct Claim {
  std::string job;
  std::vector<AssignedChip> chips;
  TorAffinity tor_affinity = TorAffinity::off;
  Consent consent = Consent::refused;
  NPUWARD_RECORD(Claim, job, chips, tor_affinity, consent)
};

// What is known of a node's silence. Decisions read this and not the clock, so that they can be replayed.
struct Silence {
  std::string cause;
  int missed_beats = 0;  // Up to two.
  bool timed_out = false;
  // This controller heard its heartbeats stop with the connection open. A machine that closes it is alive.
  bool went_dark = false;
  bool has_strangers = false;  // When last heard, it ran something that no job on record answers for.
  std::string fence_news;
  int fence_failures = 0;
  Time next_fence;
  NPUWARD_RECORD(Silence, cause, missed_beats, timed_out, went_dark, has_strangers, fence_news,
                 fence_failures, next_fence)
};

// A fence, and the instances that it is to end.
struct FenceOrder {
  Fence fence;
  std::vector<std::string> instances;
  NPUWARD_RECORD(FenceOrder, fence, instances)
};

// How a node's reason ends while the fence command runs for it.
inline constexpr std::string_view fence_is_running = "the fence command is running";

struct Node {
  NodeRecord record;
  Contact contact = Contact::awaited;
  Time last_heard;
  NodeReport report;
  NodeHealth health;                    // The report's, with imposed faults; Unknown while not heard.
  std::map<std::string, Claim> claims;  // By instance.
  Silence silence;
  std::optional<FenceOrder> being_fenced;  // While the command runs.
  NPUWARD_RECORD(Node, record, contact, last_heard, report, health, claims, silence, being_fenced)

  // Empty if it has no such label.
  [[nodiscard]] const std::string& label(const std::string& key) const;
  [[nodiscard]] const InstanceStatus* status_of(const std::string& instance) const;
  [[nodiscard]] const ChipHealth* chip_at(ChipAddress address) const;
  // Chips that a job's record claims, or that the agent says are in use.
  [[nodiscard]] std::set<ChipAddress> taken_chips() const;
  [[nodiscard]] std::set<std::string> jobs() const;
  // Of everything that it is known to have now.
  [[nodiscard]] FenceOrder order_fence(Fence fence) const;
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
  void set_observing(bool observe);
  // A fence command is configured.
  [[nodiscard]] bool can_fence() const { return can_fence_; }

  Node& enlist(Time now, const std::string& name);
  [[nodiscard]] Node* find(const std::string& name);
  void forget(const std::string& name) { nodes_.erase(name); }
  [[nodiscard]] const std::map<std::string, Node, NaturalOrder>& nodes() const { return nodes_; }
  // Some node may be about to report for the first time.
  [[nodiscard]] bool awaits_any() const;

  void accept(Time now, Node& node, NodeReport report);
  // Its connection has closed, or we have shut it out.
  void lose_contact(Node& node, const std::string& why);
  void declare_silent(Node& node, const std::string& why);
  void impose(Node& node, ImposedFault fault);
  // Gives how many it lifted.
  std::size_t lift(Node& node, const std::function<bool(const ImposedFault&)>& is_over);
  // Call it after changing the node's record.
  void note_edit(const Node& node);
  // Times out silent nodes and expired faults.
  void expire(Time now);
  // After a stall of our own, silence says nothing about the nodes.
  void forgive_silence(Time now);

  // In fencing.cpp.
  void fence(Node& node, FenceOrder order);
  void begin_fence(Node& node, Fence fence);
  void end_fence(Time now, Node& node, const std::string& problem);

  // Since the last call: nodes where something changed that a job may act on, and nodes whose record did.
  std::set<std::string> take_changed() { return std::exchange(changed_, {}); }
  std::set<std::string> take_edited() { return std::exchange(edited_, {}); }
  // The nodes for which the fence command is to run now. Call it after the jobs have had their say.
  std::set<std::string> take_to_fence();

 private:
  void update_health(Node& node);
  void tell_fence_news(Node& node, const std::string& news);
  void lift_fence_if_clean(Node& node);
  void choose_fences(Time now);
  void consider_fence(Time now, Node& node);
  [[nodiscard]] bool too_many_are_silent() const;

  Duration timeout_;
  bool observe_;
  bool can_fence_;
  Time round_;  // Of the last expiry.
  bool round_is_new_ = false;
  std::optional<Time> woke_;     // From a stall of our own, within the last timeout.
  std::optional<Time> deaf_at_;  // The last time when too many nodes were silent.
  std::map<std::string, Node, NaturalOrder> nodes_;
  std::set<std::string> changed_;
  std::set<std::string> edited_;
  std::set<std::string> to_fence_;
};

}  // namespace npuward::controller
