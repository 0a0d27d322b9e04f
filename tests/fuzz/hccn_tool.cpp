#include "health/hccn.h"
#include "tests/fuzz/target.h"

void npuward::fuzz(std::string_view input) {
  std::ignore = parse_link_is_up(input);
  std::ignore = parse_net_is_reachable(input);
  require(parse_link_downs(input, 1min).value_or(0) <= parse_link_downs(input, 1h).value_or(0));
}
