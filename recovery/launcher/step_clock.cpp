#include "recovery/launcher/step_clock.h"

#include <algorithm>
#include <utility>

namespace npuward::launcher {
namespace {

constexpr std::size_t steps_remembered = 15;
constexpr Duration least_hang_timeout = 60s;
constexpr int hang_factor = 10;
constexpr Duration least_leave_timeout = 1s;
constexpr Duration first_leave_timeout = 30s;
constexpr int leave_factor = 4;

void remember(std::deque<Duration>& samples, Duration sample) {
  samples.push_back(sample);
  if (samples.size() > steps_remembered) samples.pop_front();
}

}  // namespace

void StepClock::tick(Time now) {
  const Duration step = now - std::exchange(last_progress_, now);
  longest_ = std::max(longest_, step);
  remember(recent_, step);
}

Duration StepClock::hang_timeout(const InstanceOrder& order) const {
  return order.launch.hang_timeout.value_or(std::max(least_hang_timeout, hang_factor * longest_) *
                                            order.directive.hang_patience);
}

Duration StepClock::leave_timeout() const {
  if (recent_.empty()) return first_leave_timeout;
  return std::max(least_leave_timeout, leave_factor * std::ranges::max(recent_));
}

void RecentMedian::add(Duration sample) { remember(samples_, sample); }

std::optional<Duration> RecentMedian::value() const {
  if (samples_.size() < steps_remembered) return std::nullopt;
  std::vector<Duration> sorted(samples_.begin(), samples_.end());
  std::ranges::sort(sorted);
  return sorted[sorted.size() / 2];
}

}  // namespace npuward::launcher
