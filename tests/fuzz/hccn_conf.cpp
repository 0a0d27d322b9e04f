#include "health/hccn.h"
#include "tests/fuzz/target.h"

void npuward::fuzz(std::string_view input) {
  for (const auto& [id, port] : parse_hccn_conf(input)) {
    require(!port.address.empty());
    require_printable(port.address);
  }
}
