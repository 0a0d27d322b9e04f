#pragma once

#include <deque>
#include <optional>

#include "recovery/instance.h"

namespace npuward::launcher {

// How long steps take, and the timeouts that follow from that.
class StepClock {
 public:
  // Training starts or resumes: the time until now was no step.
  void restart(Time now) { last_progress_ = now; }
  void tick(Time now);

  [[nodiscard]] Time last_progress() const { return last_progress_; }
  [[nodiscard]] Duration hang_timeout(const InstanceOrder& order) const;
  // A rank in mid-step notices that its group has broken only at the next collective.
  [[nodiscard]] Duration leave_timeout() const;

 private:
  Time last_progress_;
  Duration longest_{};
  std::deque<Duration> recent_;
};

// The median of a rank's last steps.
class RecentMedian {
 public:
  void add(Duration sample);
  [[nodiscard]] std::optional<Duration> value() const;

 private:
  std::deque<Duration> samples_;
};

}  // namespace npuward::launcher
