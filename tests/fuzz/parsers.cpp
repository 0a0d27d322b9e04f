// A libFuzzer target for every parser of what tools, libdcmi and the kernel print. Run it with `./dev fuzz`.

#include <algorithm>
#include <cstdint>
#include <cstdlib>

#include "health/chip_counters.h"
#include "health/chip_mapping.h"
#include "health/device_event.h"
#include "health/error_codes.h"
#include "health/hccn.h"
#include "health/host_checks.h"
#include "health/kernel_log.h"
#include "health/process_table.h"

namespace npuward {
namespace {

// These texts end up in JSON and on terminals.
void require_printable(std::string_view text) {
  if (!std::ranges::all_of(text, [](char letter) { return letter >= ' ' && letter <= '~'; })) std::abort();
}

void parse_every_way(std::string_view input) {
  ToolOutcome outcome{.output = std::string(input)};
  if (const auto table = read_chip_table(outcome); !table) require_printable(table.error().reason);
  std::ignore = parse_chip_mapping(input);
  std::ignore = parse_error_codes(input);
  std::ignore = parse_ecc(input);
  std::ignore = parse_hccs_lanes(input);
  std::ignore = parse_busy_cards(input);
  std::ignore = reset_succeeded(input);
  std::ignore = parse_hccn_conf(input);
  std::ignore = parse_link_is_up(input);
  std::ignore = parse_net_is_reachable(input);
  std::ignore = parse_link_downs(input, 10min);
  std::ignore = parse_kernel_record(input);
  if (const auto event = parse_device_event(input)) require_printable(event->fault.meaning);
  if (const auto fault = judge_check(DiskCheck{}, outcome).fault) require_printable(fault->meaning);
  outcome.end = ToolOutcome::End::failed;
  outcome.exit_status = 2;
  require_printable(judge_check(ScriptCheck{}, outcome).fault->meaning);
}

}  // namespace
}  // namespace npuward

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  npuward::parse_every_way({reinterpret_cast<const char*>(data), size});
  return 0;
}
