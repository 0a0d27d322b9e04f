#pragma once

// How much a command says, as set by --quiet, --verbose or --debug.

#include <string_view>

namespace npuward {

enum class Verbosity { quiet, normal, verbose, debug };

// It also sets the level of the services' logs.
void set_verbosity(Verbosity level);
Verbosity verbosity();
inline bool is_quiet() { return verbosity() == Verbosity::quiet; }

// To standard error, from that level up.
void trace(Verbosity level, std::string_view text);

}  // namespace npuward
