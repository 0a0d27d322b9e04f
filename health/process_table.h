#pragma once

#include <set>
#include <string_view>

#include "config/result.h"
#include "health/ids.h"

namespace npuward {

// The cards on which `npu-smi info` lists a process. Older drivers print no such table, which is an error.
Result<std::set<CardId>> parse_busy_cards(std::string_view output);

// Whether `npu-smi set -t reset` says that it worked.
bool reset_succeeded(std::string_view output);

}  // namespace npuward
