#pragma once

#include <string>
#include <vector>

#include "drill/simulated_npus.h"

namespace npuward {

struct SimulatedAnswer {
  std::string output;
  int exit_status = 0;
  std::optional<LogicId> resets;  // The output is to be printed only once the questions are answered.
};

// What npu-smi prints on a host with these chips, for the arguments that follow its name.
SimulatedAnswer answer_as_npu_smi(const SimulatedNpus& npus, const std::vector<std::string>& arguments);
SimulatedAnswer answer_as_hccn_tool(const SimulatedNpus& npus, const std::vector<std::string>& arguments);

}  // namespace npuward
