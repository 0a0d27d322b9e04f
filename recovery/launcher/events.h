#pragma once

// What a launcher's core hears and what it asks for.

#include <cstdint>
#include <variant>
#include <vector>

#include "config/secret_text.h"
#include "recovery/instance.h"
#include "recovery/rank_messages.h"

namespace npuward::launcher {

// The core's name for a process, known before its pid is and never reused.
enum class Key : int {};
// Holds a rank's key. Whatever it starts inherits that, and so is known even as an orphan.
inline constexpr std::string_view origin_variable = "NPUWARD_ORIGIN";

struct ExitStatus {
  int code = 0;
  int signal = 0;
  std::string text;  // "exit status 3" or "SIGKILL"
  bool never_started = false;
  [[nodiscard]] int shell_code() const { return signal != 0 ? 128 + signal : code; }
  [[nodiscard]] bool is_success() const { return code == 0 && signal == 0; }
};

// One of the launcher's descendants.
struct ProcessInfo {
  int pid = 0;
  int parent = 0;
  long start_ticks = 0;
  std::string name;     // The kernel's `comm`.
  std::string program;  // The executable's file name.
  std::vector<std::string> arguments;
  std::string rank;  // RANK and LOCAL_RANK, as it was started.
  std::string local_rank;
  std::optional<Key> origin;
  bool handles_sigterm = false;
  bool reads_pipe = false;
  bool suspended = false;
  bool waits_for_disk = false;
  Duration cpu_time{};
  std::int64_t io_bytes = 0;
  std::int64_t library_kb = 0;
  std::int64_t redirected_output_bytes = 0;  // The size of the files that its output goes to.
};

struct Started {
  Key key;
  int pid = 0;
};
struct Exited {
  Key key;
  std::optional<ExitStatus> status;  // Absent where the kernel does not tell. A failed start is an exit too.
  std::string last_output;
};
struct RankSaid {
  Key key;
  rank::Report report;
};
struct HandedOver {
  RankCommand ranks;
};
// From the node itself, not the controller: a signal to the launcher, or to the `npuward run` that handed
// over.
struct StopRequested {
  std::string why;
  FailureKind kind = FailureKind::command;
};
struct Scanned {
  std::vector<ProcessInfo> processes;  // Parents first.
  std::int64_t output_bytes = 0;
  Time began;
};
struct Swept {};
struct PortsReserved {
  int store = 0;
  int command = 0;
};
struct AgentReached {};
using Event = std::variant<InstanceOrder, Started, Exited, RankSaid, HandedOver, StopRequested, Scanned,
                           Swept, PortsReserved, AgentReached>;

struct StartCommand {
  Key key;
  Program program;
  Launch launch;
  int replica = 0;
};
// Each is replaced whole.
struct WriteFiles {
  std::vector<MemberFile> files;
};
struct StartRank {
  Key key;
  int local_rank = 0;
  RankCommand command;  // With the rank's own variables.
};
// From here on, its output is shown and logged.
struct AdoptRank {
  Key key;
  int rank = 0;
};
struct TellRank {
  Key key;
  rank::Order order;
};
// Watch a descendant that we did not start.
struct Track {
  Key key;
  int pid = 0;
  long start_ticks = 0;
};
struct Signal {
  Key key;
  int number = 0;
};
struct Scan {};
// Kill every descendant but these and the store's host, then say Swept.
struct Sweep {
  std::vector<Key> keep;
};
struct StartStoreHost {
  RankCommand command;
};
// Close the last generation's store. If `serve`, open the new one on the reserved port, and reserve again.
struct RenewStore {
  bool serve = false;
};
struct AnswerCaller {
  int status = 0;
  std::string message;
};
struct EmptyStashes {};
struct Exit {};
using Action =
    std::variant<InstanceStatus, StartCommand, WriteFiles, StartRank, AdoptRank, TellRank, Track, Signal,
                 Scan, Sweep, StartStoreHost, RenewStore, AnswerCaller, EmptyStashes, Exit>;

// What the parts of the core share.
struct Context {
  Time now;
  InstanceOrder order;
  InstanceStatus status;
  std::vector<Action> actions;
  Time wake = Time::max();
  int keys_used = 0;

  Key new_key() { return Key{++keys_used}; }
  [[nodiscard]] const Directive& directive() const { return order.directive; }
  [[nodiscard]] std::optional<int> committed_step() const {
    const auto& commit = directive().commit;
    return commit && commit->run == status.run ? std::optional(commit->step) : std::nullopt;
  }
  // Whether the time has come. If not, the core is woken when it does.
  bool reached(Time deadline) {
    if (now < deadline) wake = std::min(wake, deadline);
    return now >= deadline;
  }
  void record(Failure failure) {
    constexpr std::size_t failures_kept = 32;
    constexpr std::size_t evidence_limit = 16384;
    failure.time = now;
    blank_out(failure.summary, order.launch.secrets);
    blank_out(failure.evidence, order.launch.secrets);
    if (failure.evidence.size() > evidence_limit)
      failure.evidence.erase(0, failure.evidence.size() - evidence_limit);
    if (status.failures.size() >= failures_kept) status.failures.erase(status.failures.begin());
    status.failures.push_back(std::move(failure));
  }
};

}  // namespace npuward::launcher
