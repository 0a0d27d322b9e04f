#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace npuward {

// UTF-8 with no NUL: what both the database and a process's environment keep unchanged.
bool fits_in_variable(std::string_view value);

// Overwrites each secret with as many stars, so that offsets into the text stay right.
void blank_out(std::string& text, const std::vector<std::string>& secrets);

}  // namespace npuward
