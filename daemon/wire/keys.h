#pragma once

#include <filesystem>
#include <string>

#include "config/result.h"

namespace npuward {

// CURVE keys, in Z85.
struct KeyPair {
  std::string public_key;
  std::string secret_key;
};

// Writes a new secret key that only its owner can read. Never overwrites a file.
Result<KeyPair> create_key_file(const std::filesystem::path& file);
Result<KeyPair> read_key_file(const std::filesystem::path& file);

}  // namespace npuward
