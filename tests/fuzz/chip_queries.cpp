#include "health/chip_counters.h"
#include "health/chip_mapping.h"
#include "health/error_codes.h"
#include "health/process_table.h"
#include "tests/fuzz/target.h"

void npuward::fuzz(std::string_view input) {
  std::ignore = parse_chip_mapping(input);
  std::ignore = parse_ecc(input);
  std::ignore = parse_busy_cards(input);
  std::ignore = reset_succeeded(input);
  require(parse_hccs_lanes(input).value_or(0) >= 0);
  for (const ErrorCode& error : parse_error_codes(input).value_or(ErrorCodes{}).codes) {
    require_printable(error.code + error.information);
  }
}
