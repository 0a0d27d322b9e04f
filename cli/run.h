#pragma once

#include <string>
#include <vector>

namespace npuward {

// `arguments` is all that follows the word "run". Its flags are torchrun's, so it has a parser of its own.
int run_command(const std::vector<std::string>& arguments);

}  // namespace npuward
