#include "cli/report.h"

#include <fmt/chrono.h>

#include <algorithm>

namespace npuward {
namespace {

std::tm local_time(Time time) { return fmt::localtime(time.time_since_epoch() / 1s); }

}  // namespace

void add_format_flag(Command& command, Format& format) {
  command.option("-o,--output", "FORMAT", "table (the default), json or yaml",
                 into(format, parse_name<Format>));
}

void report_done(Format format, const Done& done) {
  report(format, done, [](Page& page, const Done& shown) {
    print_warnings(shown.warnings);
    if (!is_quiet()) page.paragraph(shown.message);
  });
}

Cell state_cell(JobState state) {
  Tone tone = Tone::caution;
  if (state == JobState::running || state == JobState::succeeded) tone = Tone::good;
  if (state == JobState::failed) tone = Tone::bad;
  if (state == JobState::cancelled) tone = Tone::plain;
  return {name_of(state), tone};
}

Cell state_cell(NodeState state) {
  Tone tone = Tone::caution;
  if (state == NodeState::healthy) tone = Tone::good;
  if (state == NodeState::unhealthy) tone = Tone::bad;
  return {name_of(state), tone};
}

Time wall_time() { return std::chrono::floor<Duration>(std::chrono::system_clock::now()); }

std::string whole_seconds(Duration duration) {
  const auto whole = std::chrono::floor<std::chrono::seconds>(duration);
  return whole < 1min ? std::to_string(std::max(whole, 0s).count()) + "s" : format_duration(whole);
}

std::string age_of(Time time) { return whole_seconds(wall_time() - time); }

std::string date_and_age(Time time) {
  return fmt::format("{:%F %T} ({} ago)", local_time(time), age_of(time));
}

std::string clock_time(Time time) {
  return fmt::format("{:%m-%d %T}.{:03}", local_time(time), time.time_since_epoch() % 1s / 1ms);
}

std::string as_pairs(const std::map<std::string, std::string>& pairs) {
  std::string text;
  for (const auto& [key, value] : pairs) text += fmt::format("{}{}={}", text.empty() ? "" : ", ", key, value);
  return text;
}

std::string shell_word(const std::string& text) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '/' || c == '.' || c == '_' || c == '-' || c == '=';
  };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return text;
  std::string word = "'";
  for (const char letter : text) word += letter == '\'' ? std::string(R"('\'')") : std::string(1, letter);
  return word + "'";
}

}  // namespace npuward
