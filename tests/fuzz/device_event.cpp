#include "health/device_event.h"
#include "tests/fuzz/target.h"

void npuward::fuzz(std::string_view input) {
  if (const auto event = parse_device_event(input))
    require_printable(event->fault.code + event->fault.meaning);
}
