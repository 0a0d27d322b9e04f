#pragma once

// What the controller wants of an instance, and what its launcher reports. Both are whole states rather than
// changes, so that a lost, repeated or late message needs no special handling.

#include <optional>
#include <string>
#include <vector>

#include "config/job_spec.h"
#include "health/ids.h"
#include "recovery/history.h"

namespace npuward {

enum class Goal {
  idle,     // Only the launcher runs.
  warm,     // Run the command until it hands over ranks, and hold them as standby interpreters.
  prepare,  // Start the ranks too; they wait in the trainer library.
  train,    // Be a member of the generation.
  leave,    // These three are passed on to the trainer library: see docs/rank-protocol.md.
  pause,
  dump,
  stop,     // SIGTERM, the grace period, SIGKILL.
  kill,     // SIGKILL. Standby interpreters stay.
  release,  // SIGKILL, and the launcher exits.
  forget    // The agent drops its record of a launcher that is gone.
};
NPUWARD_NAMES(Goal, "idle", "warm", "prepare", "train", "leave", "pause", "dump", "stop", "kill", "release",
              "forget")

struct AssignedChip {
  ChipAddress address;
  LogicId logic_id{};
  PhysicalId physical_id{};
  NPUWARD_RECORD(AssignedChip, address, logic_id, physical_id)
};

// An instance's place among the members.
struct Seat {
  int index = 0;
  int replicas = 1;
  int chips_before = 0;
  int chips_in_all = 0;
  NPUWARD_RECORD(Seat, index, replicas, chips_before, chips_in_all)
};

struct Generation {
  int number = 0;
  std::string host;  // The instance whose launcher serves the store.
  std::string address;
  int store_port = 0;
  int command_port = 0;  // Kept free, for commands that make their own rendezvous.
  NPUWARD_RECORD(Generation, number, host, address, store_port, command_port)
};

// What a script had changed when it first imported a module that standbys preload.
struct ImportContext {
  std::string module;
  std::map<std::string, std::optional<std::string>> environment;  // No value: removed.
  std::optional<std::vector<std::string>> path;                   // sys.path, if changed.
  NPUWARD_RECORD(ImportContext, module, environment, path)
};
using Prelude = std::vector<ImportContext>;

// A complete checkpoint. `run` tells apart the `npuward run` calls of a command that makes several.
struct Commit {
  int run = 0;
  int step = 0;
  auto operator<=>(const Commit&) const = default;
  NPUWARD_RECORD(Commit, run, step)
};

// The part of an order that changes during an instance's life.
struct Directive {
  Goal goal = Goal::idle;
  int attempt = 0;  // A new number runs the command afresh.
  Seat seat;
  Generation generation;
  std::optional<Commit> commit;
  std::vector<int> replace_pids;  // train: ranks to kill and start again.
  std::vector<int> refresh_pids;  // train: ranks whose memory is suspect.
  std::vector<int> ranks;         // pause: those leaving. dump: the survivors.
  bool group_is_broken = false;   // stop: no last step can be agreed.
  int hang_patience = 1;          // Multiplies the learned hang timeout.
  std::vector<Prelude> preludes;  // warm: what a member's ranks did, by local rank.
  NPUWARD_RECORD(Directive, goal, attempt, seat, generation, commit, replace_pids, refresh_pids, ranks,
                 group_is_broken, hang_patience, preludes)
};

struct Program {
  std::string name;  // Of a preparation step.
  std::vector<std::string> command;
  Environment environment;  // Added to the launcher's own.
  std::string directory;
  NPUWARD_RECORD(Program, name, command, environment, directory)
};

struct MemberFile {
  std::string variable;
  std::string name;
  std::string content;
  NPUWARD_RECORD(MemberFile, variable, name, content)
};

struct Launch {
  std::vector<Program> preparation;  // Once in an instance's life, before its first command.
  Program main;
  std::optional<RankCommand> ranks;  // In place of `main`.
  std::vector<MemberFile> files;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::string log_copies;  // A directory that gets the logs too.
  bool torchrun_shim = false;
  std::vector<std::string> secrets;  // To be blanked out of evidence.
  std::string fallback_directory;
  std::string run_as;
  std::vector<AssignedChip> chips;
  Duration grace_period{};
  int max_restarts = 0;
  std::optional<Duration> hang_timeout;
  std::optional<Duration> log_timeout;
  int stop_signal = JobPolicy{}.stop_signal;
  std::string image;
  std::vector<Mount> mounts;
  std::string pod_uid;  // The launcher is this pod's entry point: the agent waits for it.
  NPUWARD_RECORD(Launch, preparation, main, ranks, files, inputs, outputs, log_copies, torchrun_shim, secrets,
                 fallback_directory, run_as, chips, grace_period, max_restarts, hang_timeout, log_timeout,
                 stop_signal, image, mounts, pod_uid)
};

struct InstanceOrder {
  static constexpr std::string_view type = "order";
  std::string instance;
  std::string job;
  int revision = 0;  // Grows with each change of `directive`.
  Directive directive;
  Launch launch;
  std::string job_name;  // "project/name", for a controller that has lost its records.
  NPUWARD_RECORD(InstanceOrder, instance, job, revision, directive, launch, job_name)
};

enum class FailureKind {
  collective,  // These four come from ranks: see docs/rank-protocol.md.
  device,
  exception,
  fatal,
  exit,      // A rank ended badly.
  start,     // A preparation step failed, or the command could not start.
  command,   // The replica's command ended badly.
  shutdown,  // The launcher got SIGTERM, as when its node shuts down.
  launcher,  // The launcher died, or could not start.
  vanished   // The launcher died while its agent was down too, as in a reboot.
};
NPUWARD_NAMES(FailureKind, "collective", "device", "exception", "fatal", "exit", "start", "command",
              "shutdown", "launcher", "vanished")

struct Failure {
  FailureKind kind = FailureKind::exit;
  int generation = 0;
  Time time;
  std::optional<int> rank;
  int pid = 0;
  std::string summary;
  std::string evidence;
  int exit_code = 1;  // As a shell would give it.
  NPUWARD_RECORD(Failure, kind, generation, time, rank, pid, summary, evidence, exit_code)
};

enum class RankPhase {
  running,   // All that is known of a rank without the trainer library.
  leaving,   // It has an order to leave its group.
  waiting,   // It is in no group.
  training,  // It has joined the current generation.
  detached,  // Training has finished, and the script goes on.
  exited
};
NPUWARD_NAMES(RankPhase, "running", "leaving", "waiting", "training", "detached", "exited")

// A rank as it was found when training stood still.
struct Standstill {
  bool answered = false;
  bool waits_for_peers = false;
  bool computing = false;
  std::string stack;
  NPUWARD_RECORD(Standstill, answered, waits_for_peers, computing, stack)
};

struct RankStatus {
  int rank = 0;
  int pid = 0;
  RankPhase phase = RankPhase::running;
  bool started_warm = false;
  bool recoverable = false;
  bool holds_state = false;
  bool overdue = false;                 // It missed the deadline to leave.
  std::optional<bool> handles_sigterm;  // Absent while it may yet install a handler.
  std::optional<Standstill> standstill;
  NPUWARD_RECORD(RankStatus, rank, pid, phase, started_warm, recoverable, holds_state, overdue,
                 handles_sigterm, standstill)
};

// Where the ranks took up training in this generation.
struct Resumption {
  int step = 0;
  std::string source;
  std::string note;
  NPUWARD_RECORD(Resumption, step, source, note)
};

// Changes at every step, so it travels with other reports and prompts none of its own.
struct Pace {
  std::optional<int> step;
  std::vector<Duration> compute;  // Each local rank's recent median. Empty until there are enough steps.
  NPUWARD_RECORD(Pace, step, compute)
};

enum class InstancePhase {
  unheard,  // The agent has no word from the launcher yet.
  idle,
  running,
  stopping,
  stopped,  // Every process of the attempt is gone.
  stuck,    // Some would not die.
  gone      // The launcher too.
};
NPUWARD_NAMES(InstancePhase, "unheard", "idle", "running", "stopping", "stopped", "stuck", "gone")

struct InstanceStatus {
  static constexpr std::string_view type = "status";
  std::string instance;
  std::string job;
  std::vector<AssignedChip> chips;
  int revision = 0;
  int attempt = 0;
  int generation = 0;
  InstancePhase phase = InstancePhase::unheard;
  bool succeeded = false;  // The attempt ended well, by itself.
  int store_port = 0;      // Held ready for the next generation that this instance hosts.
  int command_port = 0;
  int run = 0;                     // How many times the attempt has handed over ranks.
  bool awaits_generation = false;  // It has handed over again, and the store has been used.
  bool standbys_ready = false;
  std::vector<Prelude> preludes;
  std::vector<RankStatus> ranks;
  std::vector<Failure> failures;  // The attempt's most recent.
  std::vector<RankStop> stops;
  std::optional<Resumption> resumption;
  std::optional<Commit> commit;
  std::optional<std::string> dump_result;  // Empty text: it is saved. Else why not.
  std::optional<Duration> stalled_for;     // The timeout that has passed with no progress.
  Pace pace;
  std::string job_name;
  NPUWARD_RECORD(InstanceStatus, instance, job, chips, revision, attempt, generation, phase, succeeded,
                 store_port, command_port, run, awaits_generation, standbys_ready, preludes, ranks, failures,
                 stops, resumption, commit, dump_result, stalled_for, pace, job_name)
};

}  // namespace npuward
