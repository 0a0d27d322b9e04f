#include "daemon/io/mounts.h"

#include <algorithm>

#include "daemon/io/files.h"
#include "health/text.h"

namespace npuward {
namespace {

// The kernel writes a space as \040, and a backslash likewise.
std::string unescaped(std::string_view field) {
  std::string plain;
  for (std::size_t at = 0; at < field.size(); ++at) {
    const auto code = field[at] == '\\' ? text::number(field.substr(at + 1, 3), 8) : std::nullopt;
    plain += code ? static_cast<char>(*code) : field[at];
    if (code) at += 3;
  }
  return plain;
}

}  // namespace

MountTable parse_mountinfo(std::string_view mountinfo) {
  MountTable table;
  for (const std::string_view line : text::lines(mountinfo)) {
    const auto fields = text::split(line, ' ');
    const auto dash = std::ranges::find(fields, "-");
    if (dash - fields.begin() < 6 || fields.end() - dash < 3) continue;
    table.push_back({std::string(fields[2]), unescaped(fields[3]), unescaped(fields[4]), std::string(dash[1]),
                     unescaped(dash[2])});
  }
  return table;
}

MountTable mounts_of(pid_t pid) {
  return parse_mountinfo(read_file("/proc/" + std::to_string(pid) + "/mountinfo").value_or(""));
}

}  // namespace npuward
