#pragma once

// Between the controller and an agent.

#include <cstdint>
#include <variant>

#include "health/verdict.h"
#include "recovery/api.h"
#include "recovery/instance.h"
#include "recovery/pod_messages.h"

namespace npuward {

// Orders a sender's messages across its restarts.
struct Stamp {
  std::int64_t life = 0;  // A controller's term, or an agent's start time.
  std::int64_t sequence = 0;
  auto operator<=>(const Stamp&) const = default;
  NPUWARD_RECORD(Stamp, life, sequence)
};

// Sent on every change, and as the heartbeat.
struct NodeReport {
  static constexpr std::string_view type = "report";
  Stamp stamp;
  std::string address;
  NodeHealth health;
  bool probe_owed = false;  // `health` predates the agent's start or a rank's failure.
  std::vector<InstanceStatus> instances;
  bool observe = false;           // The node's own setting.
  std::optional<bool> hands_off;  // The last NodeMode.
  Labels labels;
  NPUWARD_RECORD(NodeReport, stamp, address, health, probe_owed, instances, observe, hands_off, labels)
};

struct NodeOrder {
  static constexpr std::string_view type = "order";
  Stamp stamp;
  std::int64_t agent_life = 0;  // An order meant for an earlier run of the agent is void.
  InstanceOrder order;
  NPUWARD_RECORD(NodeOrder, stamp, agent_life, order)
};

// Sent whenever a report shows another. An agent that has had none keeps its hands off.
struct NodeMode {
  static constexpr std::string_view type = "mode";
  bool hands_off = true;  // Reset no chip: the cluster only observes, or the breaker is open.
  bool observe = false;   // The first of those, which is not expected to end soon.
  NPUWARD_RECORD(NodeMode, hands_off, observe)
};

// Stands for a client's request until it is answered.
using Ticket = std::int64_t;

struct NodeQuery {
  static constexpr std::string_view type = "query";
  Ticket ticket = 0;
  std::variant<ReadLog, ReleaseIsolation, StopPod> request;
  NPUWARD_RECORD(NodeQuery, ticket, request)
};

struct NodeAnswer {
  static constexpr std::string_view type = "answer";
  Ticket ticket = 0;
  std::variant<Done, Refused, LogChunk, PodStopping> result;
  NPUWARD_RECORD(NodeAnswer, ticket, result)
};

using ToAgent = std::variant<NodeOrder, NodeQuery, NodeMode>;
using FromAgent = std::variant<NodeReport, NodeAnswer>;

}  // namespace npuward
