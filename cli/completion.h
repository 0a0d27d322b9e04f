#pragma once

#include <string>
#include <vector>

#include "cli/command_line.h"

namespace npuward {

// The hidden command that the shells' scripts call.
constexpr std::string_view completion_request = "__complete";

// What the last of `words` may become, each as "WORD" or "WORD\tHELP". None: a file's name.
std::vector<std::string> completions(const Command& root, const std::vector<std::string>& words);

}  // namespace npuward
