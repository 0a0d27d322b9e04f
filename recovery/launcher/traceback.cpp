#include "recovery/launcher/traceback.h"

#include <algorithm>
#include <iterator>
#include <sstream>
#include <string>
#include <vector>

namespace npuward::launcher {
namespace {

bool is_heading(std::string_view line) { return line.ends_with("Traceback (most recent call last):"); }

// PyTorch puts the rank before each line of an uncaught exception, and it and CANN have last words of their
// own.
bool is_aftermath(std::string_view line) {
  return line.empty() || line.starts_with("[rank") || line.starts_with("[ERROR] ") ||
         (line.starts_with("[W") && line.find(".cpp:") != std::string_view::npos);
}

bool was_survived(std::string_view line_before) {
  return line_before.starts_with("Exception ignored") || line_before.starts_with("Exception in thread");
}

}  // namespace

bool ends_in_fatal_traceback(std::string_view output) {
  std::vector<std::string> lines;
  std::istringstream text{std::string(output)};
  for (std::string line; std::getline(text, line);) lines.push_back(line);
  const auto heading = std::find_if(lines.rbegin(), lines.rend(), is_heading);
  if (heading == lines.rend() || (std::next(heading) != lines.rend() && was_survived(*std::next(heading))))
    return false;
  const auto error =
      std::find_if(heading.base(), lines.end(), [](std::string_view line) { return !line.starts_with(' '); });
  if (error == lines.end()) return false;
  // torchrun's error goes on for many lines.
  return error->find(".ChildFailedError:") != std::string_view::npos ||
         std::all_of(std::next(error), lines.end(), is_aftermath);
}

}  // namespace npuward::launcher
