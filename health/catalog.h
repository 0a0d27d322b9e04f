#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "config/result.h"
#include "health/verdict.h"

namespace npuward {

// A code as people type it ("0x80e20207") in the catalog's spelling ("80E20207").
Result<std::string> parse_fault_code(std::string_view text);

// The shipped level and meaning of a code in the catalog's spelling.
std::optional<Fault> look_up_fault(std::string_view code);

}  // namespace npuward
