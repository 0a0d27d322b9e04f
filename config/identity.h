#pragma once

// What may stand for a user, a node or a key.

#include <string>
#include <string_view>

#include "config/result.h"

namespace npuward {

// Whoever holds the controller's own secret key is an operator of this name, which no other can take.
inline constexpr std::string_view key_holder_name = "(controller)";

// 40 characters of Z85.
bool is_key_text(std::string_view text);
// Of a user, an account, a node or a token. It is harmless in a path, a shell and a log.
Result<> check_principal_name(std::string_view name);
// A host name or an IP address, and as harmless.
Result<> check_address(std::string_view address);

// "host", "host:port" or "tcp://host:port" gives the last.
Result<std::string> parse_endpoint(std::string_view typed);
// One or more, with commas between them.
Result<std::string> parse_endpoints(std::string_view typed);
// These take what parse_endpoint gives.
std::string host_of(const std::string& endpoint);
int port_of(const std::string& endpoint);
bool is_loopback(const std::string& endpoint);
std::string endpoint_at(const std::string& host, int port);

}  // namespace npuward
