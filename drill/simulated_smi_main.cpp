// Stands in for npu-smi. It is run through a link, and shows the npus.json beside that link.

#include <unistd.h>

#include <cstdio>

#include "daemon/io/process.h"
#include "drill/simulated_smi.h"

namespace {

std::filesystem::path folder_of_link(const std::string& invoked_as) {
  if (invoked_as.find('/') != std::string::npos) return std::filesystem::path(invoked_as).parent_path();
  const auto on_path = npuward::find_program(invoked_as, npuward::current_environment()["PATH"]);
  return on_path.value_or("").parent_path();
}

}  // namespace

int main(int argc, char** argv) {
  const auto npus = npuward::load_simulated_npus(folder_of_link(argv[0]));
  if (!npus) {
    std::fprintf(stderr, "%s\n", npus.error().c_str());
    return 1;
  }
  if (npus->hang) ::pause();
  const auto answer = npuward::answer_as_npu_smi(*npus, {argv + 1, argv + argc});
  std::fputs(answer.output.c_str(), stdout);
  return answer.exit_status;
}
