#pragma once

#include <map>

#include "recovery/launcher/graceful_stop.h"
#include "recovery/launcher/vital_signs.h"

namespace npuward::launcher {

// The ranks of a command that starts them itself, as scans of its descendants show them.
class FoundRanks {
 public:
  explicit FoundRanks(Context& context) : context_(context) {}

  void update(const std::vector<ProcessInfo>& processes);
  void on_exit(const Exited& exited);
  void stop(GracefulStop& stop, const VitalSigns& signs);
  // Lets an inner launcher that was held back see its ranks' exits.
  void resume_inner_launchers();

  [[nodiscard]] std::vector<RankStatus> statuses() const;
  [[nodiscard]] bool any_alive(bool certain_only = false) const;
  // A failure that the command's exit status may hide, as `torchrun | tee` does.
  [[nodiscard]] std::optional<Failure> hidden_failure() const;

 private:
  struct Found {
    RankStatus status;
    long start_ticks = 0;
    std::string identity;  // The same for a process that the command starts again.
    bool is_inner_launcher = false;
    bool is_certain = false;
    bool had_company = false;
    bool held_back = false;
    int inner_launcher = 0;
    Time first_seen;
  };
  struct Ending {
    std::optional<Failure> failure;
    bool is_certain = false;
    Duration lived_alone{};
  };
  void hold_back_inner_launcher(int pid);

  Context& context_;
  std::map<Key, Found> alive_;
  std::map<std::string, Ending> endings_;
  bool stopping_ = false;
};

}  // namespace npuward::launcher
