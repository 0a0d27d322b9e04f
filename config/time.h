#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "config/result.h"

namespace npuward {

using Duration = std::chrono::microseconds;
// Reads as wall time, but never jumps within one process: see EventLoop::now().
using Time = std::chrono::sys_time<Duration>;
using namespace std::chrono_literals;

double in_seconds(Duration duration);
// Saturates at a century, so that sums of times cannot overflow.
Duration from_seconds(double seconds);

// "90", "1.5s", "200ms", "10m", "1h30m", "2d". A bare number is seconds.
Result<Duration> parse_duration(std::string_view text);
// For people: "12 ms", "1.25 s", "3m 20s", "2h 5m", "3d 4h".
std::string format_duration(Duration duration);

}  // namespace npuward
