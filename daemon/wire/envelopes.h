#pragma once

// Messages that concern only the links, not the decisions.

#include <cstdint>
#include <variant>

#include "recovery/api.h"
#include "recovery/instance.h"

namespace npuward {

struct NumberedRequest {
  std::int64_t number = 0;
  Request request;
  NPUWARD_RECORD(NumberedRequest, number, request)
};

struct NumberedReply {
  std::int64_t number = 0;
  Reply reply;
  NPUWARD_RECORD(NumberedReply, number, reply)
};

// From `npuward run` inside a replica to its launcher, with its three standard descriptors attached.
struct HandOver {
  static constexpr std::string_view type = "handOver";
  RankCommand ranks;
  unsigned umask = 022;
  NPUWARD_RECORD(HandOver, ranks, umask)
};

struct Interrupt {
  static constexpr std::string_view type = "interrupt";
  int signal = 0;
  NPUWARD_RECORD(Interrupt, signal)
};

using FromCaller = std::variant<HandOver, Interrupt>;

struct CallerExit {
  int status = 0;
  std::string message;
  NPUWARD_RECORD(CallerExit, status, message)
};

// What an agent keeps on disk about a launcher, beside its pid.
struct LauncherRecord {
  std::string job;
  std::vector<AssignedChip> chips;
  unsigned uid = 0;
  std::string boot;  // Pids and start times repeat from one boot to the next.
  std::string job_name;
  NPUWARD_RECORD(LauncherRecord, job, chips, uid, boot, job_name)
};

}  // namespace npuward
