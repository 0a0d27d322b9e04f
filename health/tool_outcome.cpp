#include "health/tool_outcome.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "health/text.h"

namespace npuward {
namespace {

using End = ToolOutcome::End;

struct KnownError {
  std::string_view sign;
  std::string_view hint;
};

constexpr std::string_view hint_permission =
    "Run npuward as root or in the HwHiAiUser group; some hosts open the driver to root only.";
constexpr std::string_view hint_no_access =
    "Check permissions: run as root or in the HwHiAiUser group, though some hosts open the driver to root "
    "only. "
    "In a container, /dev/davinci_manager, /dev/devmm_svm and /dev/hisi_hdc must be present, and no other "
    "may "
    "hold the chips. From a vNPU slice, probe the host instead.";
constexpr std::string_view hint_wedged =
    "The driver may be wedged: look for its errors in dmesg, and for npu-smi processes in state D.";
constexpr std::string_view hint_unknown =
    "Run `npu-smi info` as the same user, and check that it prints a whole table of chips.";

constexpr auto known_errors = std::to_array<KnownError>({
    {"-8020", "Another container probably holds the chips. Probe from the host, or a privileged container."},
    {"-8005", hint_no_access},
    {"-8002", hint_permission},
    {"ermission denied", hint_permission},
    {"-8006", hint_wedged},
    {"-8013", "The driver bars this in containers. Probe from the host."},
    {"-8017", "The firmware is being upgraded. Wait for that to end."},
    {"shared libraries",
     "Add the driver's lib64/common and lib64/driver (under /usr/local/Ascend/driver) to LD_LIBRARY_PATH; in "
     "a container, mount them first."},
    {"Invalid card id", "A card may have dropped off the bus: compare `npu-smi info -l` with lspci."},
    {"-8010", hint_wedged},
    {"-8011", hint_wedged},
    {"initialize failed", hint_no_access},
});

// The lines in which the tool says something, rather than draws a table.
std::vector<std::string_view> complaints_in(const ToolOutcome& outcome) {
  auto lines = text::lines(outcome.output);
  for (const std::string_view line : text::lines(outcome.errors)) lines.push_back(line);
  std::erase_if(lines, [](std::string_view line) {
    // The driver grumbles about its log level in good runs too.
    return line.starts_with('|') || line.starts_with('+') || text::contains(line, "GetConsoleLogLevel");
  });
  return lines;
}

ProbeFailure explain(const ToolOutcome& outcome, const std::string& table_problem) {
  const auto complaints = complaints_in(outcome);
  const std::string lead = outcome.end == End::failed ? fmt::format("npu-smi failed ({})", outcome.detail)
                                                      : std::string("npu-smi failed");
  for (const std::string_view line : complaints) {
    const auto* known = std::ranges::find_if(
        known_errors, [&](const auto& error) { return text::contains(line, error.sign); });
    if (known != known_errors.end()) return {lead + ": " + text::printable(line), std::string(known->hint)};
  }
  std::string reason = lead;
  if (text::trim(outcome.output).empty() && complaints.empty()) {
    reason += ": it printed nothing";
  } else if (!table_problem.empty()) {
    reason += ": " + table_problem;
  }
  if (!complaints.empty()) reason += "; it said: " + text::printable(complaints.front());
  return {reason, std::string(hint_unknown)};
}

}  // namespace

tl::expected<std::vector<TableChip>, ProbeFailure> read_chip_table(const ToolOutcome& outcome) {
  const auto failure = [](std::string reason, std::string_view hint) {
    return tl::unexpected(ProbeFailure{std::move(reason), std::string(hint)});
  };
  switch (outcome.end) {
    case End::not_started:
      if (text::contains(outcome.detail, "ermission denied")) {
        return failure(text::printable(outcome.detail), hint_permission);
      }
      return failure(text::printable(outcome.detail),
                     "Install the Ascend driver, or name its npu-smi (usually /usr/local/sbin/npu-smi) with "
                     "--npu-smi or in the agent's settings.");
    case End::timed_out:
    case End::blocked:
      return failure("npu-smi " + outcome.detail, hint_wedged);
    case End::overflowed:
      return failure("npu-smi " + outcome.detail, hint_unknown);
    case End::succeeded:
    case End::failed:
      break;
  }
  auto table = parse_chip_table(outcome.output);
  // A run that failed may have stopped between two chips, which would pass for chips that have vanished.
  if (table && outcome.end == End::succeeded) return std::move(*table);
  return tl::unexpected(explain(outcome, table ? "" : table.error()));
}

}  // namespace npuward
