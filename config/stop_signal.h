#pragma once

// The signals that a script can be asked to save and stop with.

#include <string>
#include <string_view>

#include "config/result.h"

namespace npuward {

// "SIGUSR1" or "usr1"
Result<int> parse_stop_signal(std::string_view typed);
// Empty for any other signal.
std::string stop_signal_name(int number);

}  // namespace npuward
