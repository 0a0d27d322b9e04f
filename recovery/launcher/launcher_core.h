#pragma once

// The launcher's decisions. An attempt goes idle -> running -> stopping -> stopped, or to stuck if a process
// will not die. A failure only goes on record: what follows from it is the controller's choice. Once a stop
// has begun, its deadlines need nobody else.

#include <optional>

#include "recovery/launcher/found_ranks.h"
#include "recovery/launcher/rank_group.h"

namespace npuward::launcher {

class Core {
 public:
  explicit Core(std::string instance);
  Core(const Core&) = delete;
  Core& operator=(const Core&) = delete;

  void handle(Time now, const Event& event);
  [[nodiscard]] std::vector<Action> decide(Time now);
  [[nodiscard]] Time next_deadline() const { return context_.wake; }

 private:
  // One run of the replica's command.
  struct Attempt {
    explicit Attempt(Context& context)
        : found(context), stop(context), started(context.now), last_output(context.now) {}
    std::optional<Key> command;  // While it runs.
    int command_pid = 0;
    std::optional<Time> command_ended;
    std::string last_words;
    std::optional<RankGroup> group;
    FoundRanks found;
    GracefulStop stop;
    Time started;
    Time last_output;
    int store_used_by_run = 0;  // The generation whose store an earlier `npuward run` has used.
    bool failed = false;
    bool caller_waits = false;
    std::optional<Time> stop_began;
    bool signalled = false;
    std::optional<Time> ranks_gone;
    std::optional<Time> sweep_began;
  };

  void on(const InstanceOrder& order);
  void on(const Started& started);
  void on(const Exited& exited);
  void on(const RankSaid& said);
  void on(const HandedOver& handed);
  void on(const StopRequested& request);
  void on(const Scanned& scanned);
  void on(const Swept& swept);
  void on(const PortsReserved& ports);
  void on(const AgentReached& reached);
  void on_command_exit(Attempt& attempt, const Exited& exited);

  void begin_attempt();
  [[nodiscard]] bool is_preparing() const;
  void start_command(Attempt& attempt);
  void take_over(Attempt& attempt, const RankCommand& ranks);
  void supervise(Attempt& attempt);
  void conclude(Attempt& attempt);
  bool scanned_since(Time when);
  void supervise_group(Attempt& attempt, RankGroup& group);
  void watch_output(Attempt& attempt);
  void continue_stop(Attempt& attempt);
  void answer_caller(Attempt& attempt, int status);
  void sweep(Attempt& attempt);
  void scan_when_due(const Attempt& attempt);
  void publish();

  Context context_;
  StandbyPool pool_{context_};
  VitalSigns signs_;
  std::vector<ProcessInfo> processes_;
  std::optional<Attempt> attempt_;
  std::optional<InstanceStatus> published_;
  Time published_at_;
  Time last_scan_;
  bool scanning_ = false;
  std::int64_t output_bytes_ = 0;
  std::size_t steps_prepared_ = 0;
  bool store_host_wanted_ = false;
};

}  // namespace npuward::launcher
