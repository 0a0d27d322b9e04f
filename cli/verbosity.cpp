#include "cli/verbosity.h"

#include <spdlog/spdlog.h>

#include <array>

#include "cli/terminal.h"

namespace npuward {
namespace {

constexpr std::array log_levels{spdlog::level::warn, spdlog::level::info, spdlog::level::debug,
                                spdlog::level::trace};

Verbosity& chosen() {
  static Verbosity level = Verbosity::normal;
  return level;
}

}  // namespace

void set_verbosity(Verbosity level) {
  chosen() = level;
  spdlog::set_level(log_levels.at(static_cast<std::size_t>(level)));
}

Verbosity verbosity() { return chosen(); }

void trace(Verbosity level, std::string_view text) {
  if (verbosity() >= level) print_to_standard_error(level == Verbosity::debug ? "debug" : "note", text);
}

}  // namespace npuward
