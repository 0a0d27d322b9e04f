#pragma once

// Between the controller and an agent.

#include <cstdint>
#include <variant>

#include "health/verdict.h"
#include "recovery/api.h"
#include "recovery/instance.h"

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
  NPUWARD_RECORD(NodeReport, stamp, address, health, probe_owed, instances)
};

struct NodeOrder {
  static constexpr std::string_view type = "order";
  Stamp stamp;
  std::int64_t agent_life = 0;  // An order meant for an earlier run of the agent is void.
  InstanceOrder order;
  NPUWARD_RECORD(NodeOrder, stamp, agent_life, order)
};

// Stands for a client's request until it is answered.
using Ticket = std::int64_t;

struct LogQuery {
  static constexpr std::string_view type = "logQuery";
  Ticket ticket = 0;
  ReadLog request;
  NPUWARD_RECORD(LogQuery, ticket, request)
};

struct LogAnswer {
  static constexpr std::string_view type = "logAnswer";
  Ticket ticket = 0;
  std::variant<LogChunk, Refused> result;
  NPUWARD_RECORD(LogAnswer, ticket, result)
};

using ToAgent = std::variant<NodeOrder, LogQuery>;
using FromAgent = std::variant<NodeReport, LogAnswer>;

}  // namespace npuward
