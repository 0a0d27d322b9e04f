#pragma once

// The joiner's side of enrolment. Both calls block.

#include "config/settings.h"
#include "daemon/wire/token.h"

namespace npuward {

// Learns the controller's public key, from a peer that proves that it knows the standing token.
Result<std::string> ask_introducer(const Token& token, const std::string& controller_endpoint);

struct EnrolmentFailure {
  std::string reason;
  bool was_answered = false;
};

// Has the controller accept the link's key, which is made if need be. `node` is empty for a user. Gives the
// controller's words.
tl::expected<std::string, EnrolmentFailure> enrol(const Token& token, const ControllerLink& link,
                                                  const std::string& node);

}  // namespace npuward
