#pragma once

#include "recovery/launcher/graceful_stop.h"
#include "recovery/launcher/leftovers.h"
#include "recovery/launcher/standby_pool.h"
#include "recovery/launcher/step_clock.h"
#include "recovery/launcher/vital_signs.h"

namespace npuward::launcher {

// The ranks that `npuward run` handed over: we start them, and they can talk to us.
class RankGroup {
 public:
  RankGroup(Context& context, StandbyPool& pool, RankCommand command);

  // Brings the ranks into line with the order: starts those missing, and passes it on to the trainer library.
  void steer();
  // Sets `stalled_for`, with each rank's standstill, once no step has finished in time.
  void watch_progress(const VitalSigns& signs);
  void stop(GracefulStop& stop, const VitalSigns& signs, const std::vector<ProcessInfo>& processes);

  void on(const Started& started);
  void on(const Exited& exited);
  void on(const RankSaid& said);
  void on(const Scanned& scanned) { leftovers_.on(scanned); }

  [[nodiscard]] const RankCommand& command() const { return command_; }
  [[nodiscard]] bool has_started() const { return !ranks_.empty(); }
  [[nodiscard]] Time last_exit() const { return leftovers_.last_exit(); }
  [[nodiscard]] bool any_alive() const;
  [[nodiscard]] bool all_succeeded() const;
  [[nodiscard]] bool reports_steps() const;
  [[nodiscard]] std::vector<RankStatus> statuses() const;
  [[nodiscard]] std::vector<Duration> compute_times() const;

 private:
  struct Rank {
    Key key{};
    RankStatus status;
    int generation = 0;  // The last that it may have taken part in.
    bool attached = false;
    bool succeeded = false;
    bool doomed = false;  // Its failure is on record, or we are killing it: its exit is no news.
    bool lost_peers = false;
    bool killed = false;
    std::optional<std::pair<Goal, int>> told;
    Time leave_by;
    std::optional<Time> replace_by;
    std::optional<rank::Stack> stack;
    RecentMedian compute;
  };

  void start(int local_rank);
  void replace(int local_rank);
  void steer_rank(int local_rank);
  bool stop_behind_wrapper(const Rank& rank, GracefulStop& stop, const std::vector<ProcessInfo>& processes);
  void pass_on_order(Rank& rank);
  void record_failure(const Rank& rank, FailureKind kind, const std::string& what, std::string evidence,
                      int exit_code);
  void publish_standstill(const VitalSigns& signs, Duration timeout);
  [[nodiscard]] std::string without_secrets(std::string text) const;
  Rank* find(Key key);

  void hear(Rank& rank, const rank::Attached& attached);
  void hear(Rank& rank, const rank::Joined& joined);
  void hear(Rank& rank, const rank::Progress& progress);
  void hear(Rank& rank, const rank::Failed& failed);
  void hear(Rank& rank, const rank::Left& left);
  void hear(Rank& rank, const rank::Saved& saved);
  void hear(Rank& rank, const rank::SaveFailed& failed);
  void hear(Rank& rank, const rank::Importing& importing);
  static void hear(Rank& rank, const rank::Stack& stack) { rank.stack = stack; }
  static void hear(Rank& rank, const rank::Detached& /*detached*/) {
    rank.status.phase = RankPhase::detached;
  }
  static void hear(Rank& /*rank*/, const rank::Preloaded& /*preloaded*/) {}

  Context& context_;
  StandbyPool& pool_;
  RankCommand command_;
  std::vector<Rank> ranks_;
  Leftovers leftovers_{context_};
  StepClock clock_;
  bool stepped_in_generation_ = false;
  bool stopping_ = false;
  std::optional<Time> inspected_;
};

}  // namespace npuward::launcher
