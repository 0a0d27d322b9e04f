#include "config/stop_signal.h"

#include <algorithm>
#include <array>
#include <csignal>

#include "config/text.h"

namespace npuward {
namespace {

constexpr std::array numbers{SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2};
constexpr auto names =
    std::to_array<std::string_view>({"SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2"});

}  // namespace

Result<int> parse_stop_signal(std::string_view typed) {
  const std::string word(without_outer_spaces(typed));
  const auto position = parse_word(in_lower_case(word).starts_with("sig") ? word : "SIG" + word, names);
  if (!position) return fail(position.error());
  return numbers.at(*position);
}

std::string stop_signal_name(int number) {
  const auto* found = std::ranges::find(numbers, number);
  return found == numbers.end() ? "" : std::string(names.at(found - numbers.begin()));
}

}  // namespace npuward
