#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "config/result.h"
#include "health/verdict.h"

namespace npuward {

struct ErrorCode {
  std::string code;         // In the catalog's spelling.
  std::string information;  // npu-smi's own words, if it gave any.
  bool operator==(const ErrorCode&) const = default;
};

struct ErrorCodes {
  std::optional<Severity> severity;
  std::vector<ErrorCode> codes;
};

// Reads the output of `npu-smi info -t health` about one chip.
Result<ErrorCodes> parse_error_codes(std::string_view output);

}  // namespace npuward
