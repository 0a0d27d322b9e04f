#pragma once

#include <map>
#include <set>

#include "recovery/launcher/graceful_stop.h"
#include "recovery/launcher/vital_signs.h"

namespace npuward::launcher {

// The ranks of a command that starts them itself, as scans of its descendants show them.
class FoundRanks {
 public:
  explicit FoundRanks(Context& context) : context_(context) {}

  // `command` is the pid of the replica's command.
  void update(const std::vector<ProcessInfo>& processes, int command);
  void on_exit(const Exited& exited);
  void stop(GracefulStop& stop, const VitalSigns& signs);
  // Lets an inner launcher that was held back see its ranks' exits.
  void resume_inner_launchers();

  [[nodiscard]] std::vector<RankStatus> statuses() const;
  [[nodiscard]] bool any_alive() const;
  void on_output(std::int64_t bytes) { output_bytes_ = bytes; }
  // Once the command has ended. When the last program did, its traceback may still have been in a pipe.
  void reconsider(const std::string& last_words);
  // Once the command has ended: whether training goes on in the background, rather than only helpers.
  [[nodiscard]] bool is_still_training() const;
  // A failure that the command's exit status may hide, as `torchrun | tee` does.
  [[nodiscard]] std::optional<Failure> hidden_failure() const;
  [[nodiscard]] bool saw_a_success() const { return saw_a_success_; }

 private:
  using ProcessId = std::pair<int, long>;  // With its start time.
  struct Found {
    RankStatus status;
    long start_ticks = 0;
    std::string identity;  // The same for a process that the command starts again.
    bool is_inner_launcher = false;
    bool is_certain = false;
    bool outlived_a_success = false;  // Of another program, so it is probably a helper.
    bool held_back = false;
    int inner_launcher = 0;
    std::vector<std::string> arguments;
    Time first_seen;
    std::int64_t output_before = 0;
  };
  struct Ending {
    std::optional<Failure> failure;
    bool is_certain = false;
    Duration lived{};
  };
  [[nodiscard]] bool is_left_behind(const ProcessInfo& orphan) const;
  void hold_back_inner_launcher(int pid);
  void judge(const Found& found, const Exited& exited);
  void note_success(const Found& found);

  Context& context_;
  std::map<Key, Found> alive_;
  std::map<std::string, Ending> endings_;
  std::set<ProcessId> below_ranks_;
  std::optional<Duration> longest_success_;
  std::optional<Found> unexplained_;  // The last to end, if its status is unknown.
  std::int64_t output_bytes_ = 0;
  bool saw_a_success_ = false;
  bool stopping_ = false;
};

}  // namespace npuward::launcher
