#pragma once

#include "daemon/wire/keys.h"

namespace npuward {

// A secret that lets its holder enrol. The controller keeps only the public key that is derived from it.
struct Token {
  std::string secret;
  bool is_for_user = false;
  // A standing token is a bare secret, and has neither.
  std::string endpoint;
  std::string controller_key;

  // What its holder connects with.
  [[nodiscard]] KeyPair keys() const { return derive_keys(secret, "token"); }
  // What a controller proves that it knows a standing token with: see Introducer.
  [[nodiscard]] KeyPair introducer_keys() const { return derive_keys(secret, "introducer"); }
  // "node.KEY.SECRET@host:port"
  [[nodiscard]] std::string text() const;
};

std::string random_secret();
Result<Token> parse_token(std::string_view typed);
// It may hold a standing token too.
Result<Token> read_token_file(const std::filesystem::path& file);

// The next port.
std::string introducer_endpoint(const std::string& controller_endpoint);

}  // namespace npuward
