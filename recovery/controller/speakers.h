#pragma once

#include "recovery/api.h"

namespace npuward::controller {

// A token can only enrol, nobody else can, and a node asks nothing. Each request checks users' roles itself.
inline Result<> check_speaker(const Principal& principal, const Request& request) {
  if (principal.access == Access::node) return fail("a node's key cannot make requests");
  const bool is_token = principal.access == Access::token;
  if (is_token == std::holds_alternative<Enrol>(request)) return {};
  return fail(is_token ? "a token can do nothing but enrol" : "enrolling takes a token");
}

}  // namespace npuward::controller
