#include "config/time.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

namespace npuward {
namespace {

constexpr double century_seconds = 100 * 365.25 * 86400;

struct Unit {
  std::string_view suffix;
  double seconds;
};
// A suffix comes before its own prefixes.
constexpr std::array<Unit, 6> units{
    {{"ms", 1e-3}, {"min", 60}, {"s", 1}, {"m", 60}, {"h", 3600}, {"d", 86400}}};

void skip_spaces(std::string_view& text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
}

}  // namespace

double in_seconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }

Duration from_seconds(double seconds) {
  if (std::isnan(seconds)) return {};
  return Duration(std::llround(std::clamp(seconds, -century_seconds, century_seconds) * 1e6));
}

Result<Duration> parse_duration(std::string_view text) {
  const auto refusal =
      fail('"' + std::string(text) + "\" is not a duration; write it like 30s, 10m or 1h30m");
  double total = 0;
  int parts = 0;
  for (skip_spaces(text); !text.empty(); skip_spaces(text), ++parts) {
    double count = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), count, std::chars_format::fixed);
    if (error != std::errc() || !std::isfinite(count) || count < 0) return refusal;
    text = {end, text.end()};
    skip_spaces(text);
    if (text.empty() && parts == 0) return from_seconds(count);
    const auto* unit = std::ranges::find_if(units, [&](const Unit& u) { return text.starts_with(u.suffix); });
    if (unit == units.end()) return refusal;
    text.remove_prefix(unit->suffix.size());
    total += count * unit->seconds;
  }
  if (parts == 0) return refusal;
  return from_seconds(total);
}

std::string format_duration(Duration duration) {
  const auto two_units = [](long count, long per_major, const char* major, const char* minor) {
    const std::string whole = std::to_string(count / per_major) + major;
    return count % per_major == 0 ? whole : whole + ' ' + std::to_string(count % per_major) + minor;
  };
  if (duration < 1s)
    return std::to_string(std::chrono::round<std::chrono::milliseconds>(duration).count()) + " ms";
  if (duration < 1min) {
    std::array<char, 16> digits{};
    auto* end =
        std::to_chars(digits.begin(), digits.end(), in_seconds(duration), std::chars_format::general, 3).ptr;
    return std::string(digits.begin(), end) + " s";
  }
  if (duration < 1h) return two_units(duration / 1s, 60, "m", "s");
  if (duration < 24h) return two_units(duration / 1min, 60, "h", "m");
  return two_units(duration / 1h, 24, "d", "h");
}

}  // namespace npuward
