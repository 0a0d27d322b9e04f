#pragma once

// What is wrong with a job right now. Finding out changes nothing.

#include "recovery/controller/job.h"

namespace npuward::controller {

// In the order in which they take the blame.
enum class TroubleKind {
  chip_fault,      // The replica has to move.
  node_lost,       // Silent, or rebooted.
  chip_upset,      // RestartRequest or RestartBusiness: new processes may cure it.
  device_error,    // Repairable with the process alive.
  fatal,           // No restart can help.
  crash,           // Of a rank.
  replica_failed,  // Its command or launcher.
  hang,
  peer_error,  // A collective failed, so the cause is probably elsewhere.
  drain,       // An operator wants the node empty.
  sub_healthy
};

struct Trouble {
  TroubleKind kind = TroubleKind::crash;
  std::string instance;
  std::string node;
  std::vector<int> ranks;  // Those concerned.
  std::string cause;
  std::string evidence;
  Time time;
  bool by_exception = false;
  int exit_code = 128;
  bool ranks_are_saving = false;
  bool is_drill = false;
  std::string actor;                     // The user who brought it about, if one did.
  std::optional<ToleratedFault> source;  // The chip's fault behind it.
};

// Training can go on meanwhile.
constexpr bool can_wait(TroubleKind kind) { return kind >= TroubleKind::drain; }
constexpr bool is_hardware(TroubleKind kind) { return kind <= TroubleKind::device_error; }

// The members' troubles, the culprit first.
std::vector<Trouble> find_troubles(Job& job);

// Without those that can wait.
std::vector<Trouble> urgent(std::vector<Trouble> troubles);

// That of a member which is silent or fenced.
Trouble loss_of(const Job& job, const InstanceRecord& member);

// Faults of the instance's chips and of its whole node, with none tolerated or held.
std::vector<Trouble> chip_troubles(const Job& job, const InstanceRecord& instance);

// Whether training can start there. Not where a fault would stop it again, or where we cannot reach it.
bool is_fit(const Job& job, const InstanceRecord& instance);

}  // namespace npuward::controller
