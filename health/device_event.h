#pragma once

#include <optional>
#include <string_view>

#include "health/verdict.h"

namespace npuward {

// As libdcmi numbers them.
enum class Assertion { recovered, raised, once };

struct DeviceEvent {
  LogicId chip{};
  Assertion assertion = Assertion::raised;
  Fault fault;
};

// One line from npuward-sensor: "event LOGIC_ID CODE SEVERITY ASSERTION NAME".
std::optional<DeviceEvent> parse_device_event(std::string_view line);

}  // namespace npuward
