#pragma once

// Values that every settings file reads alike.

#include "config/yaml_file.h"

namespace npuward {

constexpr Duration shortest_wait = 10ms;

// Never empty.
std::string read_word(const Field& field);
// Relative to the folder of `file`.
std::filesystem::path read_path(const Field& field, const std::filesystem::path& file);
// A path, a bare name to be looked up, or nothing.
std::string read_program(const Field& field, const std::filesystem::path& file);

}  // namespace npuward
