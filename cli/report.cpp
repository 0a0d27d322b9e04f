#include "cli/report.h"

#include <algorithm>

namespace npuward {

void add_format_flag(Command& command, Format& format) {
  command.option("-o,--output", "FORMAT", "table (the default), json or yaml",
                 into(format, parse_name<Format>));
}

void report_done(Format format, const Done& done) {
  report(format, done, [](Page& page, const Done& shown) {
    print_warnings(shown.warnings);
    page.paragraph(shown.message);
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

std::string age_of(Time time) {
  const auto age = std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now() - time);
  return age < 1min ? std::to_string(std::max(age, 0s).count()) + "s" : format_duration(age);
}

}  // namespace npuward
