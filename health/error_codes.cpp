#include "health/error_codes.h"

#include <algorithm>
#include <map>

#include "health/catalog.h"
#include "health/text.h"

namespace npuward {
namespace {

constexpr std::size_t codes_max = 128;  // As many as the driver hands out.

// Each key's lines. A line with an empty key continues the one before.
std::map<std::string_view, std::vector<std::string_view>> read_values(std::string_view output) {
  std::map<std::string_view, std::vector<std::string_view>> values;
  std::string_view key;
  for (const std::string_view line : text::lines(output)) {
    const auto colon = line.find(':');
    if (colon == std::string_view::npos) continue;
    if (colon > 0) key = text::trim(line.substr(0, colon));
    values[key].push_back(text::trim(line.substr(colon + 1)));
  }
  return values;
}

bool means_none(std::string_view word) {
  return word == "NA" || word == "N/A" || word.find_first_not_of("-0x") == std::string_view::npos;
}

}  // namespace

Result<ErrorCodes> parse_error_codes(std::string_view output) {
  auto values = read_values(output);
  const auto& code_lines = values["Error Code"];
  if (code_lines.empty()) return fail("it has no Error Code line");
  // Half a code would pass for an unlisted one.
  if (output.find('\n', code_lines.back().data() - output.data()) == std::string_view::npos) {
    return fail("it is cut off");
  }

  ErrorCodes answer;
  const auto& status = values[values.contains("Health Status") ? "Health Status" : "Health"];
  if (!status.empty()) answer.severity = severity_of(status.front());
  for (const std::string_view line : code_lines) {
    for (const std::string_view word : text::words(line, " \t,")) {
      if (means_none(word)) continue;
      const auto code = parse_fault_code(word);
      if (!code) return fail(code.error());
      if (answer.codes.size() == codes_max) return fail("it lists too many codes");
      answer.codes.push_back({.code = *code});
    }
  }
  // Descriptions match codes only by their order.
  if (const auto& information = values["Error Information"]; information.size() == answer.codes.size()) {
    for (std::size_t index = 0; index < information.size(); ++index) {
      if (!means_none(information[index]))
        answer.codes[index].information = text::printable(information[index]);
    }
  }
  return answer;
}

}  // namespace npuward
