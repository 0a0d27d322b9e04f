#pragma once

#include "recovery/api.h"

namespace npuward {

// One line for the audit log, with no secret's value. Empty if the request changes nothing.
std::string audited_action(const Request& request);

}  // namespace npuward
