#pragma once

#include <map>

#include "recovery/launcher/events.h"

namespace npuward::launcher {

// What successive scans show about each process.
class VitalSigns {
 public:
  void update(Time now, const std::vector<ProcessInfo>& processes);

  [[nodiscard]] bool handles_sigterm(int pid) const;
  // Scripts install their handlers after their imports, so until then the lack of one means nothing.
  [[nodiscard]] bool has_finished_importing(int pid) const;
  // It, or something that it started, has lately used a processor or done I/O.
  [[nodiscard]] bool is_active(Time now, int pid) const;
  [[nodiscard]] bool is_suspended(int pid) const;

 private:
  struct Signs {
    ProcessInfo last;
    Time libraries_changed;
    Time last_active;
    bool has_had_handler = false;  // Python removes its handlers as it exits.
  };
  std::map<int, Signs> signs_;
  Time updated_;
};

}  // namespace npuward::launcher
