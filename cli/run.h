#pragma once

#include <string>
#include <vector>

namespace npuward {

// `arguments` is all that follows the word "run". Its flags are torchrun's, so it has a parser of its own.
int run_command(const std::vector<std::string>& arguments);

// This program under the name `torchrun`, as a replica's PATH has it.
int torchrun_shim(const std::vector<std::string>& arguments);

}  // namespace npuward
