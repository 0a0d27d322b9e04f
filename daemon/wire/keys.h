#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "config/result.h"

namespace npuward {

// CURVE keys, in Z85.
struct KeyPair {
  std::string public_key;
  std::string secret_key;
};

// A pair says nothing of the secret, nor of the pairs for other purposes.
KeyPair derive_keys(std::string_view secret, std::string_view purpose);
Result<> check_secret(std::string_view secret);

// Without outer spaces. Refused if other accounts can read or change it.
Result<std::string> read_private_file(const std::filesystem::path& file);

// Writes a new secret key that only its owner can read. Never overwrites a file.
Result<KeyPair> create_key_file(const std::filesystem::path& file);
// It holds a secret key, or "seed:" and a secret to derive one from.
Result<KeyPair> read_key_file(const std::filesystem::path& file);
Result<KeyPair> read_or_create_key_file(const std::filesystem::path& file);

}  // namespace npuward
